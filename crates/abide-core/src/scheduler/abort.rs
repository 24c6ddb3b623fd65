//! Aborting. The mark spreads downward in one commit; the handlers then run from the bottom up, since a marked task
//! starts only when nothing is live below it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{ConversationId, EntryId, Error, TaskId, TaskRecord, TaskState, Tx, tree::AfterFlush, tx::Action};

/// How to abort a conversation.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Abort {
    /// Withdraws only this author's queued inputs; the others' then run.
    pub author: Option<String>,
    /// Withdraws none of the conversation's queued inputs, whoever their author.
    pub keep_queued: bool,
    /// Aborts background work too, but no [standing](crate::Task::STANDING) task such as a schedule.
    pub background: bool,
}

impl Tx<'_> {
    /// Aborts a task and the foreground work below it. One that has ended is left alone.
    pub fn abort_task(&mut self, task: impl Into<TaskId>) -> Result<(), Error> {
        let number = self.existing_task(task.into())?.id.number;
        self.abort_nodes(vec![number])
    }

    /// Discards a task's streamed output, and interrupts its step if one is running. That runs again, as after a crash.
    pub fn interrupt_task(&mut self, task: impl Into<TaskId>) -> Result<(), Error> {
        let task = self.existing_task(task.into())?.clone();
        if task.state == TaskState::Running {
            self.commit.actions.push(Action::AfterFlush(AfterFlush::Cancel(task.id.number)));
        }
        self.clear_progress_of(task.id);
        Ok(())
    }

    /// Withdraws the conversation's queued inputs and aborts its work. Returns the topmost tasks that were marked.
    pub fn abort_conversation(&mut self, abort: &Abort) -> Result<Vec<TaskId>, Error> {
        let conversation = self.record(self.conversation)?.id;
        if !abort.keep_queued {
            self.withdraw_queued(conversation.number, abort.author.as_deref())?;
        }
        let tasks = &self.records.tasks;
        let mut nodes: Vec<u64> = tasks.below(conversation.number).collect();
        let is_reached = |task| self.is_transient(task) || (abort.background && !self.is_standing(task));
        let all = self.conversations_from(conversation).into_iter().flat_map(|inner| tasks.in_conversation(inner));
        nodes.extend(all.filter(|task| task.owner.is_none() && is_reached(task)).map(|task| task.id.number));
        self.abort_from(nodes)
    }

    /// Aborts all of the tree's tasks, standing ones included. Returns the topmost.
    pub fn abort_tree(&mut self) -> Result<Vec<TaskId>, Error> {
        let topmost = self.live_tasks_of_tree().filter(|task| task.owner.is_none());
        self.abort_from(topmost.map(|task| task.id.number).collect())
    }

    /// Withdraws the conversation's queued inputs, and aborts the work that it has begun since this entry, in the
    /// background too. Standing tasks stay.
    pub fn abort_since(&mut self, entry: EntryId) -> Result<(), Error> {
        self.withdraw_queued(self.conversation.number, None)?;
        let own = self.records.tasks.in_conversation(self.conversation.number);
        let begun = own.filter(|task| task.id.number > entry.number && !self.is_standing(task));
        self.abort_nodes(begun.map(|task| task.id.number).collect())
    }

    fn is_standing(&self, task: &TaskRecord) -> bool {
        task.background && self.shared.definition(&task.kind).is_some_and(|code| code.standing)
    }

    pub(super) fn is_transient(&self, task: &TaskRecord) -> bool {
        self.shared.definition(&task.kind).is_some_and(|code| code.transient)
    }

    /// Aborts these tasks and conversations. Returns the topmost tasks that were marked.
    fn abort_from(&mut self, nodes: Vec<u64>) -> Result<Vec<TaskId>, Error> {
        let tasks = &self.records.tasks;
        let mut topmost = Vec::new();
        let mut stack = nodes.clone();
        while let Some(node) = stack.pop() {
            match tasks.live(node) {
                Some(task) => topmost.push(task.id),
                None => stack.extend(tasks.below(node)),
            }
        }
        topmost.sort();
        topmost.dedup();
        self.abort_nodes(nodes)?;
        Ok(topmost)
    }

    /// A conversation and those in memory below it. Owners have lower numbers, so one pass finds them all.
    fn conversations_from(&self, top: ConversationId) -> BTreeSet<u64> {
        let mut found = BTreeSet::from([top.number]);
        for (&number, slot) in self.records.conversations.range(top.number..) {
            if slot.record.owner.as_ref().is_some_and(|owner| found.contains(&owner.conversation.number)) {
                found.insert(number);
            }
        }
        found
    }

    pub(super) fn abort_nodes(&mut self, mut stack: Vec<u64>) -> Result<(), Error> {
        let mut conversations = Vec::new();
        while let Some(node) = stack.pop() {
            match self.records.tasks.live(node) {
                // All below a marked task is marked.
                Some(task) if task.aborting => continue,
                Some(task) => {
                    if task.state == TaskState::Running {
                        self.commit.actions.push(Action::AfterFlush(AfterFlush::Cancel(node)));
                    }
                    self.update_task(node, |task| {
                        task.aborting = true;
                        if matches!(task.state, TaskState::Waiting(_) | TaskState::Sleeping(_)) {
                            task.state = TaskState::Pending;
                        }
                    });
                    self.attention.push_back(node);
                }
                None => conversations.push(node),
            }
            stack.extend(self.records.tasks.below(node).rev());
        }
        conversations.into_iter().try_for_each(|conversation| self.withdraw_queued(conversation, None))
    }

    fn withdraw_queued(&mut self, conversation: u64, author: Option<&str>) -> Result<(), Error> {
        let open = self.records.submissions.open(conversation);
        let chosen = open.filter(|item| !item.survives_abort && (author.is_none() || item.author.as_deref() == author));
        chosen.map(|item| item.id).collect::<Vec<_>>().into_iter().try_for_each(|id| self.withdraw(id).map(drop))
    }
}
