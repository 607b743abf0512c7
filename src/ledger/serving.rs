//! Putting a bookie into service: its identity, and its announcement.
//!
//! A store is given a cookie when it is first served, and keeps it for life: the tree's instance id, the bookie's name
//! and a number drawn for the store. The tree keeps the name's cookie too, and the two must agree at every start.

use std::fmt;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::bookie::{Answer, Reply, Request};
use super::round::blame;
use super::text::{check_name, parse_bookie};
use super::{Bookie, BookieId, Error, Ledgers, Result};
use crate::Channel;
use crate::recipes::KeptNode;

/// A bookie in service, from [`Ledgers::serve`]. Dropping this withdraws it, and so does the
/// [failure](Self::failure) of its store.
#[must_use = "dropping this withdraws the bookie"]
pub struct Serving {
    ledgers: Ledgers,
    id: BookieId,
    bookie: Arc<dyn Bookie>,
    post: Arc<Post>,
}

/// What the bookie's report of a failure acts on.
struct Post {
    announcement: Mutex<Option<KeptNode>>,
    failure: OnceLock<Error>,
}

impl Ledgers {
    /// Puts a bookie into service under `name`, and announces it with an ephemeral that is made again if the session
    /// expires.
    ///
    /// It fails with [`Error::WrongStore`] if the name has had another store, since an empty disk that passed for the
    /// old one would deny entries that were acknowledged. It also fails if the store has served another name or tree,
    /// and with [`Error::StaleTree`] if it knows of ledgers that the tree has forgotten. A refused store is unchanged.
    pub fn serve(&self, name: &str, bookie: impl Bookie) -> Result<Serving> {
        check_name(name)?;
        let bookie: Arc<dyn Bookie> = Arc::new(bookie);
        let id = self.identify(name, &*bookie)?;
        let path = self.path(&format!("available/{id}"));
        let announcement = loop {
            match self.retry(|session| KeptNode::try_create(session, &path, b""))? {
                Some(announcement) => break announcement,
                // It is this very store's, from a life whose session has not timed out yet.
                None => self.remove_node(&path)?,
            }
        };
        let _former = self.served().write().insert(id.clone(), bookie.clone());
        let post = Arc::new(Post { announcement: Mutex::new(Some(announcement)), failure: OnceLock::new() });
        bookie.submit(Request::AwaitFailure, self.withdrawal(id.clone(), &post));
        Ok(Serving { ledgers: self.clone(), id, bookie, post })
    }

    fn withdrawal(&self, id: BookieId, post: &Arc<Post>) -> Reply {
        let (session, post) = (self.session().weak(), Arc::downgrade(post));
        Reply::new(move |answer| {
            if let (Answer::Failed(_), Some(post)) = (&answer, post.upgrade()) {
                post.failure.get_or_init(|| Error::Bookie { cause: blame(&id, Some(&answer)) });
                // A reply must not block. If there is no task to be had, re-replication still finds the bookie failing.
                drop(session.spawn("withdrawal", move |_| post.withdraw()));
            }
        })
    }

    /// Gives up on the store that `name` has had, so that a new one can be served under that name. The new one is
    /// another bookie, and [`replicate`](Self::replicate) restores the copies that the old one held.
    pub fn retire(&self, name: &str) -> Result<()> {
        check_name(name)?;
        self.remove_node(&self.path(&format!("cookies/{name}")))
    }

    fn identify(&self, name: &str, bookie: &dyn Bookie) -> Result<BookieId> {
        const TAKEN: &str = "the bookie had another. If that one is lost for good, retire the name first";
        let refuse = |reason: &str| Err(Error::WrongStore { name: name.into(), reason: reason.into() });
        let instance = self.agree_on("instance", &format!("{:016x}", self.session().random()))?;
        let (fresh, below) =
            (BookieId { store: self.session().random(), name: name.into() }, format!("cookies/{name}"));
        let failure = |answer: Option<Answer>| Err(Error::Bookie { cause: blame(&fresh, answer.as_ref()) });
        let (cookie, last_ledger) = match self.ask_unserved(bookie, Request::Identify)? {
            Some(Answer::Identity { cookie, last_ledger }) => (cookie, last_ledger),
            other => return failure(other),
        };
        let cookie = match cookie {
            Some(cookie) => cookie,
            // A cookie is for life, so an empty store gets none for a name that it cannot have.
            None if self.read_node(&self.path(&below), None, |_| Ok(()))?.is_some() => return refuse(TAKEN),
            None => {
                // Or a backup from before the first ledger would pass for a tree whose counter was deleted on purpose.
                self.ensure_counter()?;
                match self.ask_unserved(bookie, Request::Enrol { cookie: format!("{instance} {fresh}") })? {
                    Some(Answer::Cookie(cookie)) => cookie,
                    other => return failure(other),
                }
            }
        };
        let own = cookie.strip_prefix(&instance).and_then(|rest| parse_bookie(rest.strip_prefix(' ')?));
        match own {
            None => refuse("it belongs to another tree, or to one whose znodes have been lost"),
            Some(id) if id.name != name => refuse(&format!("it belongs to bookie {}", id.name)),
            Some(id) => {
                self.note_id(last_ledger);
                self.check_tree()?;
                if self.agree_on(&below, &cookie)? == cookie { Ok(id) } else { refuse(TAKEN) }
            }
        }
    }

    fn ask_unserved(&self, bookie: &dyn Bookie, request: Request) -> Result<Option<Answer>> {
        let answers = Channel::new();
        bookie.submit(request, Reply::to(&answers, Default::default()));
        Ok(answers.recv_timeout(self.session(), self.timeout())?.map(|(_, answer)| answer))
    }

    /// The text of a node that is written once, by whoever is first.
    fn agree_on(&self, below: &str, proposal: &str) -> Result<String> {
        let path = self.path(below);
        loop {
            match self.read_node(&path, None, |text| Ok(text.trim().to_owned()))? {
                Some((text, _)) => return Ok(text),
                None => self.ensure_node(&path, proposal)?,
            }
        }
    }
}

impl Serving {
    /// The bookie as ensembles name it.
    pub fn id(&self) -> &BookieId {
        &self.id
    }

    /// Why the bookie has been withdrawn, if its store has failed for good.
    pub fn failure(&self) -> Option<Error> {
        self.post.failure.get().cloned()
    }
}

impl Post {
    fn withdraw(&self) {
        // Dropping it blocks, so not under the lock.
        let _announcement = self.announcement.lock().take();
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let mut served = self.ledgers.served().write();
        if served.get(&self.id).is_some_and(|bookie| Arc::ptr_eq(bookie, &self.bookie)) {
            served.remove(&self.id);
        }
        drop(served);
        self.post.withdraw();
    }
}

impl fmt::Debug for Serving {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Serving").field(&self.id).finish()
    }
}
