//! The task that works through a lane. All that it knows is in the lane, so another can take its place at any moment.

use std::time::Duration;

use abide_harness::{Error, Failure, Result, Sleep, Step, Task, TaskContext, Timestamp, Tx, copy::RESTORED};
use serde::{Deserialize, Serialize};

use super::{
    Check, Destination, LastSend, Prepared, SendError, State,
    inquiry::{self, Inquiry},
    lane::Lane,
    letter::{Attempt, Letter},
    parking::{Destinations, Parked},
};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_mins(5);

/// A message that kills its process must not do so for ever.
const MAX_INTERRUPTIONS: u32 = 50;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Courier {
    lane: String,
    /// Makes each checkpoint differ from the last.
    steps: u64,
}

impl Task for Courier {
    const KIND: &str = "outbox.courier";
    const STANDING: bool = true;
    const WAKES_IF_CLOCK_WAS_AHEAD: bool = true;
    type Output = ();

    async fn step(self, task: &mut TaskContext) -> Result<Step<Self>> {
        Parked::leave(task);
        let Some(letter) = task.read(|reader| Lane::head(reader, &self.lane)).await? else {
            return task.decide(|tx| self.go_on(tx)).await;
        };
        if task.interrupted() {
            let may_overlap = task.may_overlap();
            return task.decide(|tx| self.recover(tx, may_overlap)).await;
        }
        let now = task.now();
        let destination = Destinations::find(task, &letter.destination)?;
        if letter.is_misdated(now) {
            let redate = |letter: &mut Letter| letter.redate(now);
            return task.decide(|tx| Lane::edit_head(tx, &self.lane, redate).and_then(|()| self.go_on(tx))).await;
        }
        match (letter.state, destination) {
            (State::Dismissed, _) => task.decide(|tx| self.close(tx, State::Dismissed)).await,
            (State::Sending, Some(destination)) => self.resolve_doubt(task, &*destination).await,
            (State::Sending, None) if letter.expires_at <= now => {
                task.decide(|tx| self.set_aside(tx, State::Unknown, Some("no process was left to check it"))).await
            }
            _ if letter.expires_at <= now => task.decide(|tx| self.set_aside(tx, State::Expired, None)).await,
            (_, None) => {
                task.decide(|tx| Parked::enter(tx, &letter.destination).map(|()| self.sleep(letter.expires_at))).await
            }
            _ if letter.not_before > now => Ok(self.sleep(letter.not_before.min(letter.expires_at))),
            (_, Some(destination)) if !letter.is_split && letter.file.is_none() => {
                let pieces = destination.split(&letter.text);
                task.decide(|tx| self.split(tx, &pieces)).await
            }
            (_, Some(destination)) => self.attempt(task, &*destination, &letter).await,
        }
    }

    /// What is enqueued was promised, so aborting its courier does not take it back.
    async fn abort(self, task: &mut TaskContext) -> Result<Step<Self>> {
        let may_overlap = task.may_overlap();
        task.decide(|tx| {
            if Lane::head(tx, &self.lane)?.is_some() {
                Lane::edit_head(tx, &self.lane, |letter| mark_overlap(letter, may_overlap))?;
            }
            Lane::hire_courier(tx, &self.lane)?;
            Ok(Step::aborted())
        })
        .await
    }

    /// The message at the head may be the cause, so the next courier starts behind it.
    fn abandoned(checkpoint: Option<Self>, tx: &mut Tx<'_>, why: &Failure) -> Result<(), Error> {
        let Some(Self { lane, .. }) = checkpoint else { return Ok(()) };
        if why.code == RESTORED {
            // The original may have sent any of them.
            while Lane::head(tx, &lane)?.is_some() {
                Lane::pop(tx, &lane)?.doubt(tx)?;
            }
        } else if Lane::head(tx, &lane)?.is_some() {
            give_up_head(tx, &lane, &why.message)?;
        }
        if Lane::close_if_empty(tx, &lane)? { Ok(()) } else { Lane::hire_courier(tx, &lane) }
    }

    fn phase(&self) -> &'static str {
        "deliver"
    }
}

fn give_up_head(tx: &mut Tx<'_>, lane: &str, why: &str) -> Result<(), Error> {
    let letter = Lane::pop(tx, lane)?;
    // Dismissing it may have taken its file from under the step.
    if letter.state == State::Dismissed {
        return letter.close(tx, State::Dismissed).map(drop);
    }
    let state = if letter.state == State::Sending { State::Unknown } else { State::Dead };
    Letter { error: Some(why.into()), ..letter }.set_aside(tx, state).map(drop)
}

fn mark_overlap(letter: &mut Letter, may_overlap: bool) {
    letter.attempt.iter_mut().for_each(|attempt| attempt.may_still_run |= may_overlap);
}

impl Courier {
    pub(super) fn of(lane: &str) -> Self {
        Self { lane: lane.into(), steps: 0 }
    }

    fn go_on(&self, tx: &mut Tx<'_>) -> Result<Step<Self>, Error> {
        Ok(match Lane::close_if_empty(tx, &self.lane)? {
            true => Step::done(()),
            false => Step::next(Self { steps: self.steps + 1, ..self.clone() }),
        })
    }

    fn sleep(&self, until: Timestamp) -> Step<Self> {
        Step::sleep(Sleep::until(until), self.clone())
    }

    fn close(&self, tx: &mut Tx<'_>, state: State) -> Result<Step<Self>, Error> {
        Lane::pop(tx, &self.lane)?.close(tx, state)?;
        self.go_on(tx)
    }

    fn set_aside(&self, tx: &mut Tx<'_>, state: State, why: Option<&str>) -> Result<Step<Self>, Error> {
        let letter = Lane::pop(tx, &self.lane)?;
        if letter.state == State::Dismissed {
            letter.close(tx, State::Dismissed)?;
        } else {
            Letter { error: why.map(Into::into).or(letter.error), ..letter }.set_aside(tx, state)?;
        }
        self.go_on(tx)
    }

    /// Stores that a step was interrupted. A courier spends most of its time waiting for a turn or a reply, so the
    /// engine's own count would blame it for a few crashes in a row that were not its doing.
    fn recover(&self, tx: &mut Tx<'_>, may_overlap: bool) -> Result<Step<Self>, Error> {
        let interruptions = Lane::edit_head(tx, &self.lane, |letter| {
            mark_overlap(letter, may_overlap);
            letter.interruptions += 1;
            letter.interruptions
        })?;
        if interruptions % MAX_INTERRUPTIONS == 0 {
            give_up_head(tx, &self.lane, &format!("the process stopped {MAX_INTERRUPTIONS} times while handling it"))?;
        }
        self.go_on(tx)
    }

    fn split(&self, tx: &mut Tx<'_>, pieces: &[String]) -> Result<Step<Self>, Error> {
        if pieces.is_empty() {
            return self.set_aside(tx, State::Dead, Some("it has nothing that the destination can show"));
        }
        let mut whole = Letter { is_split: true, text: String::new(), ..Lane::pop(tx, &self.lane)? };
        let mut data = whole.data.take();
        for (index, text) in pieces.iter().enumerate().rev() {
            let id = if pieces.len() == 1 { whole.id.clone() } else { format!("{}-{}", whole.id, index + 1) };
            Lane::push_front(tx, &self.lane, Letter { id, text: text.clone(), data: data.take(), ..whole.clone() })?;
        }
        self.go_on(tx)
    }

    async fn attempt(&self, task: &mut TaskContext, to: &dyn Destination, letter: &Letter) -> Result<Step<Self>> {
        let mut parcel = letter.parcel(task).await?;
        let prepared = tokio::select! {
            prepared = to.prepare(&parcel) => prepared,
            () = task.closing() => return Err(Error::Closed.into()),
        };
        let Prepared { note, guard } = match prepared {
            Ok(prepared) => prepared,
            Err(error) => {
                let jitter = task.random();
                let count = |tx: &mut Tx<'_>| Lane::edit_head(tx, &self.lane, |letter| letter.attempts += 1);
                return task.decide(|tx| count(tx).and_then(|()| self.not_sent(tx, &error, jitter))).await;
            }
        };

        parcel.note = note;
        parcel.started_at = task.now();
        let intent = Attempt { note: parcel.note.clone(), started_at: parcel.started_at, ..Attempt::default() };
        let begin = |letter: &mut Letter| {
            // A person may have dismissed it while it waited for its turn.
            let is_wanted = letter.state == State::Pending;
            if is_wanted {
                letter.state = State::Sending;
                letter.attempt = Some(intent.clone());
                letter.error = None;
                letter.attempts += 1;
            }
            is_wanted
        };
        let store = |tx: &mut Tx<'_>| {
            LastSend::begin(tx, letter.interim)?;
            Lane::edit_head(tx, &self.lane, begin)
        };
        if !task.commit(store).await? {
            return task.decide(|tx| self.go_on(tx)).await;
        }

        let policy = to.policy();
        let sent = tokio::select! {
            biased;
            sent = tokio::time::timeout(policy.timeout, to.send(&parcel)) => sent.unwrap_or_else(|_| {
                Err(SendError::Uncertain(format!("it was not confirmed within {:?}", policy.timeout)))
            }),
            // It can simply be sent again, so a slow recipient need not hold up a close.
            () = task.closing(), if policy.honours_key => Err(SendError::Uncertain("its process stopped".into())),
        };
        task.stage(LastSend::end);
        drop(guard);
        let jitter = task.random();
        task.decide(|tx| match &sent {
            Ok(()) => self.close(tx, State::Sent),
            Err(SendError::Uncertain(why)) if !policy.honours_key => {
                Lane::edit_head(tx, &self.lane, |letter| letter.error = Some(why.clone()))?;
                self.go_on(tx)
            }
            Err(error) => self.not_sent(tx, error, jitter),
        })
        .await
    }

    /// Acts on an attempt that can be repeated without harm.
    fn not_sent(&self, tx: &mut Tx<'_>, error: &SendError, jitter: u64) -> Result<Step<Self>, Error> {
        let asked = match error {
            SendError::Rejected(why) => return self.set_aside(tx, State::Dead, Some(why)),
            SendError::Retry { after, .. } => *after,
            SendError::Uncertain(_) => None,
        };
        let now = tx.now();
        Lane::edit_head(tx, &self.lane, |letter| {
            let backoff = backoff(letter.attempts, jitter);
            letter.paused_at = now;
            letter.not_before = now + asked.map_or(backoff, |asked| asked.max(FIRST_RETRY));
            letter.attempt = None;
            letter.error = Some(error.to_string());
            if letter.state == State::Sending {
                letter.state = State::Pending;
            }
        })?;
        self.go_on(tx)
    }

    /// Finds out what became of an attempt that a crash, a timeout or a lost reply left without an outcome.
    async fn resolve_doubt(&self, task: &mut TaskContext, to: &dyn Destination) -> Result<Step<Self>> {
        let policy = to.policy();
        let now = task.now();
        let doubt = |letter: &mut Letter| {
            let attempt = letter.attempt.get_or_insert_default();
            attempt.doubted_at = Some(attempt.doubted_at.map_or(now, |at| at.min(now)));
            letter.error.get_or_insert_with(|| "it was interrupted while it was being sent".into());
            letter.clone()
        };
        let letter = task.commit(|tx| Lane::edit_head(tx, &self.lane, doubt)).await?;
        let parcel = letter.parcel(task).await?;
        let check = if policy.honours_key { Check::NotSent } else { inquiry::ask(task, to, &letter, &parcel).await? };
        let patient_until = parcel.doubted_at + policy.patience;
        let jitter = task.random();

        task.decide(|tx| match &check {
            Check::Sent => self.close(tx, State::Sent),
            Check::Failed(why) => self.set_aside(tx, State::Dead, Some(why)),
            Check::NotSent => self.not_sent(tx, &SendError::retry(letter.error.clone().unwrap_or_default()), jitter),
            Check::CannotTell => self.set_aside(tx, State::Unknown, None),
            Check::NotYet if tx.now() < patient_until => {
                Ok(self.sleep(inquiry::next_check(parcel.doubted_at, tx.now()).min(patient_until)))
            }
            Check::NotYet => {
                if let Some(key) = Lane::pop(tx, &self.lane)?.set_aside(tx, State::Unknown)? {
                    tx.spawn_background(Inquiry { key, id: letter.id.clone(), until: tx.now() + policy.check_for })?;
                }
                self.go_on(tx)
            }
        })
        .await
    }
}

/// Doubles with each attempt. Up to a quarter is taken off, so that lanes that failed together do not retry together.
fn backoff(attempts: u32, jitter: u64) -> Duration {
    let full = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(attempts.saturating_sub(1))).min(LONGEST_RETRY);
    full - full * u32::from(jitter as u8) / 1024
}
