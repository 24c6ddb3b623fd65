//! `abide token`.

use abide::server::{
    Tokens,
    wire::{NewToken, Role, Token},
};
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::{
    session::Session,
    setup::{Access, Setup},
    terminal::{self, BOLD, paint, text},
};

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
    PossibleValuesParser::new(["viewer", "member", "operator"]).try_map(|role| serde_json::from_value(role.into()))
}

pub(super) async fn token(setup: Setup, action: Action) -> Result<()> {
    let session = match action {
        Action::Ls { .. } => Session::open_if_used(setup, Access::Read).await?,
        Action::Add { .. } | Action::Revoke { .. } => Some(Session::create(setup).await?),
    };
    let Some(session) = session else { return Ok(()) };
    let result = act(&Tokens::new(&session.harness), action).await;
    session.close_after(result).await
}

async fn act(tokens: &Tokens, action: Action) -> Result<()> {
    match action {
        Action::Add { name, role, conversations } => {
            let conversations = Some(conversations).filter(|names| !names.is_empty());
            terminal::print_line(&tokens.add(&NewToken { name, role, conversations }).await?.token)?;
            terminal::note("It is not shown again. A sign-in link is the server's address, then #token= and this.");
        }
        Action::Ls { json: true } => {
            tokens.list().await?.iter().try_for_each(|token| terminal::print_json(token).map(drop))?;
        }
        Action::Ls { json: false } => table(&tokens.list().await?)?,
        Action::Revoke { name } => tokens.revoke(&name).await?,
    }
    Ok(())
}

fn table(tokens: &[Token]) -> Result<()> {
    let Some(width) = tokens.iter().map(|token| token.name.chars().count().max(4)).max() else { return Ok(()) };
    terminal::print_line(&paint(BOLD, format!("{:width$}  {:8}  {:16}  CONVERSATIONS", "NAME", "ROLE", "ISSUED")))?;
    for Token { name, role, conversations, created_at } in tokens {
        let reach = conversations.as_ref().map(|ids| ids.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "));
        let (issued, reach) = (text::local_time(*created_at), reach.as_deref().unwrap_or("all"));
        terminal::print_line(&format!("{:width$}  {role:8}  {issued}  {reach}", text::safe(name)))?;
    }
    Ok(())
}
