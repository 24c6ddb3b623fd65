//! Changes a store in memory by a batch that has been judged.

use abide_records::{
    Address, Change, Json, MailId, Revision, Scope, TreeId,
    storage::{Batch, Mail, ProgressWrite, TreeWrite, WriteOutcome},
};

use super::store::{ProcessId, Receipt, Store, Tree};

impl Store {
    pub(super) fn apply(&mut self, process: ProcessId, batch: &Batch, verdicts: &[WriteOutcome]) {
        let judged = batch.writes.iter().zip(verdicts);
        let stored = judged.filter_map(|(write, verdict)| (*verdict == WriteOutcome::Stored).then_some(write));
        for write in stored.clone() {
            self.apply_to_tree(process, write);
            self.apply_to_conversations(write);
            self.apply_to_documents(write);
            for blob in &write.blobs {
                if self.trees.entry(write.tree).or_default().blobs.insert(blob.id) {
                    self.blobs.entry(blob.id).or_insert_with(|| (blob.bytes.clone(), 0)).1 += 1;
                }
            }
            for (id, verdict) in &write.verdicts {
                self.decide(write.tree, *id, verdict);
            }
            if let Some(erasure) = &write.erasure {
                self.erase(write.tree, erasure);
            }
        }
        // Mail goes last, so that it reaches a tree that this same batch creates.
        for mail in stored.flat_map(|write| &write.posts).chain(&batch.posts) {
            self.post(process, mail);
        }
        for &(tree, id) in &batch.collected {
            self.collect(tree, id);
        }
        self.processes.insert(process, Some((batch.number, verdicts.to_vec())));
    }

    fn apply_to_tree(&mut self, process: ProcessId, write: &TreeWrite) {
        let tree = self.trees.entry(write.tree).or_default();
        tree.version = write.version;
        tree.next_number = write.next_number;
        tree.holder = write.held.then_some(process);
        if let Some(at) = std::mem::replace(&mut tree.due, write.due) {
            self.due.remove(&(at, write.tree));
        }
        self.due.extend(write.due.map(|at| (at, write.tree)));
        if let Some(minute) = write.active_minute().filter(|minute| Some(*minute) > tree.active) {
            if let Some(earlier) = tree.active.replace(minute) {
                self.active.remove(&(earlier, write.tree));
            }
            self.active.insert((minute, write.tree));
        }

        for task in &write.tasks {
            tree.tasks.put(task.id.number, task, task.state.is_terminal());
        }
        for submission in &write.submissions {
            tree.submissions.put(submission.id.number, submission, submission.state.is_settled());
            if let Some(request_id) = &submission.request_id {
                self.requests.insert((submission.conversation, request_id.clone()), submission.id);
            }
        }
        for change in &write.progress {
            tree.change_progress(change);
        }
    }

    fn apply_to_conversations(&mut self, write: &TreeWrite) {
        for conversation in &write.conversations {
            let old = self.conversations.insert(conversation.id, conversation.clone());
            if let Some(name) = old.as_ref().and_then(|old| old.name.as_ref()) {
                self.names.remove(name);
            }
            self.names.extend(conversation.name.clone().map(|name| (name, conversation.id)));
        }
        for entry in &write.entries {
            let key = (entry.conversation, entry.id.number);
            self.entries.insert(key, entry.clone());
            self.arrivals.push(key);
            if entry.head.is_some() {
                self.heads.insert(key, entry.clone());
            }
        }
    }

    fn apply_to_documents(&mut self, write: &TreeWrite) {
        for document in &write.documents {
            let scope = self.documents.entry(document.address.scope).or_default();
            let revisions = scope.entry(document.address.clone()).or_default();
            if document.replaces {
                revisions.clear();
            }
            revisions.push(document.revision.clone());
            let Revision { shape, change, .. } = &document.revision;
            self.list(&document.address, shape.listed && *change != Change::Retired);
        }
        for &task in &write.retired {
            for address in self.documents.remove(&Scope::Task(task)).unwrap_or_default().keys() {
                self.list(address, false);
            }
        }
    }

    pub(super) fn list(&mut self, address: &Address, listed: bool) {
        let key = || (address.scope.tree(), address.clone());
        if listed {
            self.listed.entry(address.kind.to_string()).or_default().insert(key());
        } else if let Some(addresses) = self.listed.get_mut(&*address.kind) {
            addresses.remove(&key());
        }
    }

    fn post(&mut self, sender: ProcessId, mail: &Mail) {
        let key = (mail.tree, mail.id);
        if self.trees.contains_key(&mail.tree) && !self.receipts.contains_key(&key) {
            self.mail_posted += 1;
            let place = self.mail_posted;
            self.mailboxes.entry(mail.tree).or_default().insert(place, mail.clone());
            self.receipts.insert(key, Receipt::Pending { place, awaited_by: mail.awaited.then_some(sender) });
        }
    }

    fn decide(&mut self, tree: TreeId, id: MailId, verdict: &Json) {
        let Some(&Receipt::Pending { place, awaited_by }) = self.receipts.get(&(tree, id)) else { return };
        let mailbox = self.mailboxes.entry(tree).or_default();
        mailbox.remove(&place);
        if mailbox.is_empty() {
            self.mailboxes.remove(&tree);
        }
        match awaited_by {
            Some(awaited_by) => {
                self.receipts.insert((tree, id), Receipt::Decided { verdict: verdict.clone(), awaited_by })
            }
            None => self.receipts.remove(&(tree, id)),
        };
    }

    fn collect(&mut self, tree: TreeId, id: MailId) {
        if let Some(Receipt::Pending { awaited_by, .. }) = self.receipts.get_mut(&(tree, id)) {
            *awaited_by = None;
        } else {
            self.receipts.remove(&(tree, id));
        }
    }
}

impl Tree {
    fn change_progress(&mut self, change: &ProgressWrite) {
        match change {
            ProgressWrite::Append { chunk, keep_from } => {
                let lane = self.progress.entry(chunk.task).or_default().entry(chunk.lane.clone()).or_default();
                lane.insert(chunk.offset, chunk.clone());
                while let Some(oldest) = lane.first_entry()
                    && oldest.key() + oldest.get().text.len() as u64 <= *keep_from
                {
                    oldest.remove();
                }
            }
            ProgressWrite::Clear(task) => {
                self.progress.remove(task);
            }
        }
    }
}
