//! Addresses and chat GUIDs, in the one spelling by which they are compared.

use crate::{Options, Rules};

/// What the id of a chat starts with for its SMS messages. Their senders can be forged, so they are a chat apart,
/// which is allowed by itself and cannot write into the other's conversation.
const SMS: &str = "SMS;";

/// What carried a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Service {
    Imessage,
    Rcs,
    Sms,
}

impl Service {
    /// The `any` that starts newer GUIDs names none.
    pub(super) fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "imessage" | "imessagelite" => Some(Self::Imessage),
            "rcs" => Some(Self::Rcs),
            "sms" => Some(Self::Sms),
            _ => None,
        }
    }
}

/// An email address in lower case, or a phone number without its punctuation.
pub(super) fn normal(address: &str) -> String {
    let address = address.trim();
    // Contacts copies a number with invisible marks of direction around it.
    let is_punctuation = |c: char| c.is_whitespace() || "()-.\u{2011}\u{202a}\u{202c}\u{202d}".contains(c);
    let bare = address.replace(is_punctuation, "");
    match bare.strip_prefix('+') {
        Some(digits) if digits.bytes().all(|byte| byte.is_ascii_digit()) => bare,
        _ if address.contains('@') => address.to_lowercase(),
        _ => address.into(),
    }
}

/// A chat's GUID: `service;-;address` for a direct chat, and `service;+;identifier` for a group.
#[derive(Clone, Copy)]
pub(super) struct Guid<'a> {
    pub(super) service: Option<Service>,
    pub(super) is_direct: bool,
    pub(super) identifier: &'a str,
}

impl<'a> Guid<'a> {
    pub(super) fn parse(guid: &'a str) -> Self {
        let mut parts = guid.rsplitn(3, ';');
        let identifier = parts.next().unwrap_or_default();
        Self { identifier, is_direct: parts.next() != Some("+"), service: parts.next().and_then(Service::named) }
    }

    /// What stays the same when macOS changes the service.
    pub(super) fn key(self) -> String {
        format!("{};{}", if self.is_direct { '-' } else { '+' }, normal(self.identifier))
    }

    pub(super) fn sms_key(self) -> String {
        format!("{SMS}{}", self.key())
    }
}

/// Respells the rules as chats and senders are spelled.
pub(super) fn normal_rules(mut rules: Rules) -> Rules {
    let name = |entry: &str| if entry.contains(';') { Guid::parse(entry.trim()).key() } else { normal(entry) };
    let is_sms = |entry: &str| Guid::parse(entry.trim()).service == Some(Service::Sms);
    let respell = |options: &mut Options| options.operators.iter_mut().flatten().for_each(|id| *id = normal(id));

    let sms = rules.allow.iter().filter(|entry| is_sms(entry)).map(|entry| format!("{SMS}{}", name(entry)));
    rules.allow = rules.allow.iter().map(|entry| name(entry)).chain(sms).collect();
    respell(&mut rules.options);
    for (entry, mut chat) in std::mem::take(&mut rules.chats) {
        respell(&mut chat.options);
        let name = name(&entry);
        if is_sms(&entry) {
            rules.chats.insert(format!("{SMS}{name}"), chat.clone());
            rules.chats.entry(name).or_insert(chat);
            continue;
        }
        // What limits a chat must limit its SMS messages too.
        let kinds: &[&str] = if name.contains(';') { &[""] } else { &["-;", "+;"] };
        for kind in kinds {
            rules.chats.entry(format!("{SMS}{kind}{name}")).or_insert_with(|| chat.clone());
        }
        rules.chats.insert(name, chat);
    }
    rules
}
