//! Lists of conversations.

use std::{cmp::Reverse, collections::BTreeMap, fmt, str::FromStr};

use abide_harness::{Conversation, ConversationId, ConversationRecord, Error, Page, Timestamp, TreeId};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{titles::ConversationSummary, user::User};

/// How many conversations are read at once.
const AT_ONCE: usize = 8;

/// The same, for their records alone.
const RECORDS_AT_ONCE: usize = 64;

/// The most trees that are asked for at once.
const PAGE: usize = 500;

const MOST_SUBAGENTS: usize = 200;

/// A place in the order of activity. It can be written as text and read again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor(Timestamp, TreeId);

impl Cursor {
    fn of(summary: &ConversationSummary) -> Self {
        Self(summary.active_at, summary.id.tree)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0.0, self.1.root())
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let (at, id) = text.split_once('.')?;
            Some(Self(Timestamp(at.parse().ok()?), id.parse::<ConversationId>().ok()?.tree))
        };
        parse().ok_or_else(|| Error::invalid("before must be the `next` of an earlier page"))
    }
}

/// Which conversations a list shows. By default those are all that are not archived.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Only those whose title or name holds this, in any case.
    pub text: Option<String>,
    /// Whether it shows the archived ones instead.
    pub archived: bool,
}

impl Filter {
    fn admits(&self, summary: &ConversationSummary) -> bool {
        summary.archived == self.archived && self.finds(summary.name.as_deref(), &summary.title)
    }

    fn finds(&self, name: Option<&str>, title: &str) -> bool {
        let wanted = self.text.as_deref().unwrap_or_default().trim().to_lowercase();
        name.into_iter().chain([title]).any(|said| said.to_lowercase().contains(&wanted))
    }
}

/// A page of conversations.
#[derive(Clone, Debug)]
pub struct Listing {
    /// What is on it.
    pub items: Vec<ConversationSummary>,
    /// Where the next one starts, if there is more.
    pub next: Option<Cursor>,
}

impl User {
    /// The top-level conversations that they see and that are not archived, the most recently active first.
    pub async fn recent(&self, before: Option<Cursor>, limit: usize) -> Result<Listing, Error> {
        self.list(&Filter::default(), before, limit).await
    }

    /// Like [`recent`](Self::recent), for those that a filter admits.
    pub async fn list(&self, filter: &Filter, before: Option<Cursor>, limit: usize) -> Result<Listing, Error> {
        match self.limited_to() {
            Some(roots) => self.list_among(roots.iter().copied().collect(), filter, before, limit).await,
            None => self.list_in_store(filter, before, limit).await,
        }
    }

    async fn list_among(
        &self,
        roots: Vec<ConversationId>,
        filter: &Filter,
        before: Option<Cursor>,
        limit: usize,
    ) -> Result<Listing, Error> {
        let mut items = self.summarize_all(roots).await?;
        items.retain(|summary| filter.admits(summary) && before.is_none_or(|before| Cursor::of(summary) < before));
        items.sort_by_key(|summary| Reverse(Cursor::of(summary)));
        let next = cut(&mut items, limit).map(Cursor::of);
        Ok(Listing { items, next })
    }

    async fn list_in_store(&self, filter: &Filter, before: Option<Cursor>, limit: usize) -> Result<Listing, Error> {
        let unlisted = self.chats().unlisted().await?;
        let archived = if filter.archived { Some(self.harness().once_archived().await?) } else { None };
        let mut page = Page { after: before.map(|Cursor(at, tree)| (at, tree)), limit: limit.clamp(1, PAGE) + 1 };
        let mut found = Vec::new();
        while found.len() <= limit {
            let trees = self.harness().active_trees(page).await?;
            let Some(last) = trees.last() else { break };
            page = Page { after: Some(*last), limit: (page.limit * 2).min(PAGE) };
            let minutes = BTreeMap::from_iter(trees.iter().map(|(minute, tree)| (*tree, *minute)));
            let roots = trees.iter().map(|(_, tree)| tree.root()).filter(|root| !unlisted.contains(root));
            let roots = roots.filter(|root| archived.as_ref().is_none_or(|archived| archived.contains(&root.tree)));
            let roots = self.that_may_match(roots.collect(), filter).await?;
            let admitted = self.summarize_all(roots).await?.into_iter().filter(|it| filter.admits(it));
            found.extend(admitted.map(|summary| (Cursor(minutes[&summary.id.tree], summary.id.tree), summary)));
        }
        let next = cut(&mut found, limit).map(|(cursor, _)| *cursor);
        let mut items = Vec::from_iter(found.into_iter().map(|(_, summary)| summary));
        // The store orders them only to the minute.
        items.sort_by_key(|summary| Reverse(Cursor::of(summary)));
        Ok(Listing { items, next })
    }

    /// Leaves out most of those that lack the filter's text, without loading their trees.
    async fn that_may_match(&self, roots: Vec<ConversationId>, filter: &Filter) -> Result<Vec<ConversationId>, Error> {
        if filter.text.is_none() {
            return Ok(roots);
        }
        let if_it_may = |root: ConversationId| async move {
            // A fork may have another's name or first input, and an archived one may have lost its name to a fork.
            let Some(record) =
                self.harness().root_record(root.tree).await?.filter(|it| it.fork.is_none() && !filter.archived)
            else {
                return Ok(Some(root));
            };
            let title = self.plain_title(&record, self.chat_of(&record).await?.as_ref()).await?;
            Ok::<_, Error>(filter.finds(record.name.as_deref(), &title).then_some(root))
        };
        let kept: Vec<_> = stream::iter(roots).map(if_it_may).buffered(RECORDS_AT_ONCE).try_collect().await?;
        Ok(kept.into_iter().flatten().collect())
    }

    /// The newest 200 subagents of a conversation's tree, oldest first.
    pub async fn subagents(&self, conversation: &Conversation) -> Result<Vec<ConversationSummary>, Error> {
        let all = conversation.tree().await?;
        let newest = &all[all.len().saturating_sub(MOST_SUBAGENTS)..];
        self.summarize_all(newest.iter().filter(|record| record.owner.is_some()).map(|record| record.id).collect())
            .await
    }

    /// The records of the conversations that they see, subagents included, oldest tree first.
    pub async fn records(&self, mut page: Page<ConversationId>) -> Result<Vec<ConversationRecord>, Error> {
        let unlisted = self.chats().unlisted().await?;
        let mut found = Vec::new();
        while found.len() < page.limit {
            let records = self.harness().conversations(page).await?;
            let Some(last) = records.last() else { break };
            page.after = Some(last.id);
            found.extend(records.into_iter().filter(|it| self.sees(it.id.tree) && !unlisted.contains(&it.id)));
        }
        found.truncate(page.limit);
        Ok(found)
    }

    /// Those that have been erased since they were listed are left out.
    async fn summarize_all(&self, ids: Vec<ConversationId>) -> Result<Vec<ConversationSummary>, Error> {
        let summarize = |id| async move {
            match self.summarize(&self.harness().conversation_by_id(id)).await {
                Err(Error::NotFound(_)) => Ok(None),
                summary => summary.map(Some),
            }
        };
        let summaries: Vec<_> = stream::iter(ids).map(summarize).buffered(AT_ONCE).try_collect().await?;
        Ok(summaries.into_iter().flatten().collect())
    }
}

/// Cuts a list down to `limit`. If that left anything out, gives its last item.
fn cut<T>(items: &mut Vec<T>, limit: usize) -> Option<&T> {
    let has_more = items.len() > limit;
    items.truncate(limit);
    items.last().filter(|_| has_more)
}
