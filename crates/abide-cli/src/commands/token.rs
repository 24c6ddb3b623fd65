//! `abide token`.

use abide::server::{
    Tokens,
    wire::{NewToken, Role, Token},
};
use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use unicode_width::UnicodeWidthStr;

use crate::{
    exit::misuse,
    session::{Session, label},
    setup::{Access, Setup},
    terminal::{self, BOLD, paint, text},
};

const NONE_YET: &str = "No token has been issued. `abide token add NAME` issues one.";

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Issue a token, and print it. It cannot be shown again
    Add {
        /// Who it is for. It becomes the author of their inputs
        name: String,
        /// What it may do
        #[arg(long, default_value = "member", value_parser = role())]
        role: Role,
        /// Limit it to this conversation, with its subagents. Repeat for more [default: all]
        #[arg(short, long = "conversation", value_name = "NAME")]
        conversations: Vec<String>,
    },
    /// List tokens
    Ls {
        /// Print one object a line
        #[arg(long)]
        json: bool,
    },
    /// Revoke a token, with its cookies and open watches
    Revoke {
        /// The token's name
        name: String,
    },
}

fn role() -> impl TypedValueParser<Value = Role> {
    let roles = [
        ("viewer", "Reads and watches"),
        ("member", "Also writes. Tools that are not harmless wait for approval"),
        ("operator", "Does all that you can, and so runs commands on this machine"),
    ];
    PossibleValuesParser::new(roles.map(|(name, help)| PossibleValue::new(name).help(help)))
        .try_map(|role| serde_json::from_value(role.into()))
}

pub(super) async fn token(setup: Setup, action: Action) -> Result<()> {
    let session = match action {
        Action::Add { .. } => Some(Session::create(setup).await?),
        Action::Ls { .. } => Session::open_if_used(setup, Access::Read).await?,
        Action::Revoke { .. } => Session::open_if_used(setup, Access::Write).await?,
    };
    let Some(session) = session else {
        return match action {
            Action::Revoke { name } => Err(misuse(format_args!("there is no token named {name:?}"))),
            _ => {
                terminal::note(NONE_YET);
                Ok(())
            }
        };
    };
    let result = act(&session, action).await;
    session.close_after(result).await
}

async fn act(session: &Session, action: Action) -> Result<()> {
    let tokens = Tokens::new(&session.harness);
    match action {
        Action::Add { name, role, conversations } => {
            let conversations = Some(conversations).filter(|names| !names.is_empty());
            terminal::print_line(&tokens.add(&NewToken { name, role, conversations }).await?.token)?;
            terminal::note("It is not shown again. A sign-in link is the server's address, then #token= and this.");
        }
        Action::Ls { json: true } => {
            tokens.list().await?.iter().try_for_each(|token| terminal::print_json(token).map(drop))?;
        }
        Action::Ls { json: false } => table(session, &tokens.list().await?).await?,
        Action::Revoke { name } => {
            tokens.revoke(&name).await?;
            terminal::note(format_args!("The token of {name} is revoked."));
        }
    }
    Ok(())
}

async fn table(session: &Session, tokens: &[Token]) -> Result<()> {
    let Some(width) = tokens.iter().map(|token| token.name.width().max(4)).max() else {
        terminal::note(NONE_YET);
        return Ok(());
    };
    terminal::print_line(&paint(BOLD, format!("{:width$}  {:8}  {:16}  CONVERSATIONS", "NAME", "ROLE", "ISSUED")))?;
    for Token { name, role, conversations, created_at, .. } in tokens {
        let mut names = Vec::new();
        for id in conversations.iter().flatten() {
            // A token outlives a conversation that is erased.
            let record = session.harness.conversation_by_id(*id).record().await;
            names.push(record.map_or_else(|_| id.to_string(), |record| text::safe(&label(&record))));
        }
        let reach = if conversations.is_some() { names.join(", ") } else { "(all)".into() };
        let issued = text::local_time(*created_at);
        terminal::print_line(&format!("{}  {role:8}  {issued}  {reach}", text::padded(&text::safe(name), width)))?;
    }
    Ok(())
}
