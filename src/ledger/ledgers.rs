//! The handle that everything starts from.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::RwLock;

use super::bookie::{Answer, Reply, Request};
use super::catalog::Filed;
use super::text::parse_bookie;
use super::{Bookie, BookieId, Error, LedgerId, Metadata, Quorums, Result, Writer};
use crate::{Session, ZnodePath};

/// The ledgers under one znode, and the bookies of this process that hold them.
///
/// Clones share the bookies, and so do handles from [`on`](Self::on). Calls ride out a lost connection for as long as
/// the session lives and its view allows.
///
/// ```
/// use zookernel::Kernel;
/// use zookernel::ledger::{Ledgers, MemoryBookie, Quorums};
///
/// let ledgers = Ledgers::new(&Kernel::new().connect()?, "/ledgers");
/// let _bookies = [ledgers.serve("a", MemoryBookie::new())?, ledgers.serve("b", MemoryBookie::new())?];
///
/// let mut writer = ledgers.create(Quorums::new(2, 2, 2)?)?;
/// let (ledger, entry) = (writer.id(), writer.append(b"hello")?);
/// writer.close()?;
///
/// assert_eq!(&ledgers.open(ledger)?.read(entry)?[..], b"hello");
/// ledgers.delete(ledger)?;
/// # Ok::<(), zookernel::ledger::Error>(())
/// ```
#[derive(Clone)]
pub struct Ledgers {
    session: Session,
    shared: Arc<Shared>,
    timeout: Duration,
}

struct Shared {
    root: ZnodePath,
    served: RwLock<Served>,
    /// The highest id that this process has issued, or that a store served here knows of.
    last_id: AtomicU64,
}

pub(super) type Served = BTreeMap<BookieId, Arc<dyn Bookie>>;

impl Ledgers {
    /// The ledgers under `root`, with no bookie [served](Self::serve) yet. Nothing is sent until it is used.
    pub fn new(session: &Session, root: &str) -> Self {
        let shared = Arc::new(Shared { root: root.into(), served: RwLock::default(), last_id: AtomicU64::new(0) });
        Self { session: session.clone(), shared, timeout: Duration::from_secs(10) }
    }

    /// The same ledgers and bookies through another session of the same tree: a rival's, a successor, or a view with
    /// a deadline.
    #[must_use]
    pub fn on(&self, session: &Session) -> Self {
        Self { session: session.clone(), shared: self.shared.clone(), timeout: self.timeout }
    }

    /// Sets how long a bookie may take to answer before it counts as failed. The default is 10 seconds. It must be at
    /// least a millisecond, and one over a day counts as a day.
    pub fn bookie_timeout(self, timeout: Duration) -> Result<Self> {
        crate::Error::check_timeout("a bookie timeout", timeout)?;
        Ok(Self { timeout: timeout.min(Duration::from_secs(24 * 60 * 60)), ..self })
    }

    /// The session that it works through.
    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Makes a ledger on bookies picked at random, and returns its one writer.
    pub fn create(&self, quorums: Quorums) -> Result<Writer> {
        loop {
            let draft = self.draft(quorums)?;
            if self.file(&draft)? {
                return Ok(Writer::new(self, draft));
            }
        }
    }

    /// A ledger's metadata as it is now.
    pub fn metadata(&self, ledger: LedgerId) -> Result<Metadata> {
        Ok(self.load(ledger, None)?.metadata)
    }

    /// Deletes a ledger and fences its writer. It is no error if there is no such ledger. A log's ledgers are
    /// refused: they go by [`Log::truncate`](super::Log::truncate) or [`Log::delete`](super::Log::delete).
    ///
    /// Bookies drop the entries in the background. One that is away drops them at a later
    /// [`replicate`](Self::replicate).
    pub fn delete(&self, ledger: LedgerId) -> Result<()> {
        let path = self.ledger_path(ledger);
        // Bookies keep the fence for good, so they must not hear of an id that a later ledger will have.
        if self.read_node(&path, None, |_| Ok(()))?.is_none() {
            return Ok(());
        }
        if let Some(log) = self.log_of(ledger)? {
            return Err(Error::InLog { ledger, log: log.into() });
        }
        self.remove_node(&path)?;
        self.drop_entries(ledger);
        Ok(())
    }

    /// The bookies that are announced in the tree, and served in this process.
    pub fn bookies(&self) -> Result<Vec<BookieId>> {
        let mut bookies = self.announced()?;
        let served = self.served().read();
        bookies.retain(|bookie| served.contains_key(bookie));
        Ok(bookies)
    }

    pub(super) fn announced(&self) -> Result<Vec<BookieId>> {
        self.list_folder(&self.path("available"), parse_bookie)
    }

    /// A ledger that has an id and an ensemble, but no znode yet.
    pub(super) fn draft(&self, quorums: Quorums) -> Result<Filed> {
        let mut ensemble = self.spares(&[])?;
        if ensemble.len() < quorums.ensemble() {
            return Err(Error::TooFewBookies { needed: quorums.ensemble(), available: ensemble.len() });
        }
        ensemble.truncate(quorums.ensemble());
        Ok(Filed::new(self.new_id()?, Metadata::new(quorums, ensemble)))
    }

    /// The bookies other than the `unfit`, in a random order. It needs the tree only if any such is served.
    pub(super) fn spares(&self, unfit: &[BookieId]) -> Result<Vec<BookieId>> {
        if self.served().read().keys().all(|bookie| unfit.contains(bookie)) {
            return Ok(Vec::new());
        }
        let mut spares = self.bookies()?;
        spares.retain(|bookie| !unfit.contains(bookie));
        fastrand::Rng::with_seed(self.session.random()).shuffle(&mut spares);
        Ok(spares)
    }

    /// Every bookie is told, since one that was replaced in the ensemble may hold entries too.
    pub(super) fn drop_entries(&self, ledger: LedgerId) {
        self.served_ids().iter().for_each(|bookie| self.ask(bookie, Request::Delete { ledger }, Reply::ignored()));
    }

    pub(super) fn ask(&self, bookie: &BookieId, request: Request, reply: Reply) {
        let served = self.served().read().get(bookie).cloned();
        match served {
            Some(served) => served.submit(request, reply),
            None => reply.send(Answer::Failed("it is not being served".into())),
        }
    }

    pub(super) fn served(&self) -> &RwLock<Served> {
        &self.shared.served
    }

    pub(super) fn served_ids(&self) -> Vec<BookieId> {
        self.served().read().keys().cloned().collect()
    }

    pub(super) fn last_id(&self) -> &AtomicU64 {
        &self.shared.last_id
    }

    pub(super) fn root(&self) -> &str {
        &self.shared.root
    }

    pub(super) fn timeout(&self) -> Duration {
        self.timeout
    }

    /// How long a reader waits for one bookie before it looks elsewhere too.
    pub(super) fn hesitation(&self) -> Duration {
        self.timeout / 10
    }
}

impl fmt::Debug for Ledgers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ledgers").field("root", &self.root()).field("session", &self.session).finish_non_exhaustive()
    }
}
