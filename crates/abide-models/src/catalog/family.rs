//! What a model's id says about it.

use super::{Changes, ThinkingControl};

/// Major and minor.
type Version = (u32, u32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Claude { line: Line, version: Version },
    Gpt { version: Version, is_mainline: bool },
    Gemini { version: Version, is_pro: bool },
    DeepSeek,
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Line {
    Haiku,
    Sonnet,
    Opus,
    Fable,
}

/// An id without what gateways and clouds put around it, as in `openai/NAME`, `us.anthropic.NAME-v1:0` or `NAME@DATE`.
pub(super) fn makers_name(id: &str) -> &str {
    let name = id.rsplit('/').next().unwrap_or(id);
    let name = ["anthropic.", "openai."].iter().find_map(|maker| name.split_once(maker)).map_or(name, |(_, name)| name);
    let name = name.split(['@', ':']).next().unwrap_or(name);
    name.strip_suffix("-v1").unwrap_or(name)
}

impl Family {
    pub(crate) fn of(id: &str) -> Self {
        let words: Vec<_> = makers_name(id).split(['-', '.']).collect();
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
        // Longer numbers are dates.
        let number = |word: &&str| word.parse().ok().filter(|_| word.len() <= 2);
        let mut numbers = words.iter().skip_while(|word| number(word).is_none()).map_while(number);
        let version = numbers.next().map(|major| (major, numbers.next().unwrap_or(0)));

        let lines = [("haiku", Line::Haiku), ("sonnet", Line::Sonnet), ("opus", Line::Opus)];
        let line = lines.into_iter().find(|(name, _)| has(&[name])).map(|(_, line)| line);
        match (words.as_slice(), version) {
            (_, Some(version)) if has(&["claude"]) => Self::Claude { line: line.unwrap_or(Line::Fable), version },
            (["gpt", "4o", ..], _) => Self::Gpt { version: (4, 0), is_mainline: true },
            (["gpt", major, ..], Some(version)) if number(major).is_some() => {
                Self::Gpt { version, is_mainline: !has(&["chat", "codex", "mini", "nano", "pro"]) }
            }
            // An alias without a version stands for a current model.
            (["gemini", ..], _) => Self::Gemini { version: version.unwrap_or((3, 0)), is_pro: has(&["pro"]) },
            (["deepseek", ..], _) => Self::DeepSeek,
            _ => Self::Other,
        }
    }

    pub(super) fn thinking(self) -> ThinkingControl {
        match self {
            Self::Claude { version, .. } if version < (3, 7) => ThinkingControl::Never,
            Self::Claude { version, .. } if version < (4, 6) => ThinkingControl::Budget,
            Self::Claude { line: Line::Fable, .. } => ThinkingControl::Always,
            Self::Claude { line: Line::Opus | Line::Sonnet, version } if version >= (5, 5) => ThinkingControl::Always,
            Self::Claude { .. } => ThinkingControl::Optional,
            Self::Gpt { version, .. } if version < (5, 0) => ThinkingControl::Never,
            // From here on many refuse `none`, and only the table can say which.
            Self::Gpt { version, is_mainline: true } if version >= (6, 0) => ThinkingControl::Always,
            Self::Gpt { version, is_mainline: true } if version >= (5, 1) => ThinkingControl::Optional,
            Self::Gemini { version, .. } if version < (2, 5) => ThinkingControl::Never,
            Self::Gemini { version, .. } if version < (3, 0) => ThinkingControl::Budget,
            Self::Gemini { .. } => ThinkingControl::Always,
            Self::Gpt { .. } | Self::DeepSeek | Self::Other => ThinkingControl::Unknown,
        }
    }

    /// In the family's own format.
    pub(super) fn changes(self) -> Changes {
        match self {
            Self::Claude { line: Line::Fable, version } if version >= (5, 0) => Changes::Appended,
            Self::Claude { line: Line::Opus, version } if version >= (4, 8) => Changes::Appended,
            Self::Claude { version, .. } if version >= (5, 5) => Changes::Appended,
            Self::Gpt { version, is_mainline: true } if version >= (5, 6) => Changes::Appended,
            Self::Gpt { .. } => Changes::Instructions,
            _ => Changes::Rebuilt,
        }
    }

    /// Whether a signature covers everything before it in the request, and not only its own block.
    pub(crate) fn binds_thinking(self) -> bool {
        matches!(self, Self::Claude { line, version } if version >= if line == Line::Fable { (5, 1) } else { (5, 5) })
    }

    /// Whether it keeps a prompt cached for a day only when asked to.
    pub(crate) fn takes_cache_retention(self) -> bool {
        matches!(self, Self::Gpt { version, .. } if ((4, 1)..(5, 6)).contains(&version))
    }

    /// Whether Chat Completions refuses `max_tokens` for it.
    pub(crate) fn refuses_max_tokens(self) -> bool {
        matches!(self, Self::Gpt { version, .. } if version >= (5, 0))
    }

    /// Whether it predates call ids, mandatory signatures and images in results.
    pub(crate) fn is_early_gemini(self) -> bool {
        matches!(self, Self::Gemini { version, .. } if version < (3, 0))
    }
}
