//! Creating an ephemeral node exactly once, although the reply may be lost.

use super::naming::{Dialect, check_name};
use super::{Patience, or_empty};
use crate::recipes::Guard;
use crate::{Children, CreateMode, Created, Error, Result, Session, ZnodePath};

/// Creates the ephemeral sequential node `<parent>/_c_<uuid>-<label>-<seq>` exactly once, and any missing parents as
/// containers. After a lost reply it looks for the `<uuid>`. If it fails, no node stays behind.
///
/// It waits for a lost connection to come back for as long as the view of `session` allows.
///
/// ```
/// use zookernel::Kernel;
/// use zookernel::recipes::parts::create_protected;
///
/// let kernel = Kernel::new();
/// let session = kernel.connect()?;
/// kernel.lose_next_reply(session.id())?;
/// let node = create_protected(&session, "/zookeeper", "worker", b"")?;
/// assert_eq!(session.ephemerals()?, [node.path().clone()]);
/// # Ok::<(), zookernel::Error>(())
/// ```
#[track_caller]
pub fn create_protected(session: &Session, parent: &str, label: &str, data: &[u8]) -> Result<Guard> {
    check_name("label", label)?;
    let prefix = Dialect::Curator.new_prefix(session, parent, &format!("-{label}-"));
    Ok(arrive(session, parent, &prefix, data, &Patience::endless(session))?.guard)
}

/// A new ephemeral sequential node.
pub(crate) struct Arrival {
    /// Every way out without a grant drops this, which removes the node.
    pub(crate) guard: Guard,
    /// The parent's children just afterwards, if they came at no extra cost.
    pub(crate) siblings: Option<Children>,
}

/// `prefix` is the path of a child of `parent`, and has a random token in it.
pub(crate) fn arrive(owner: &Session, parent: &str, prefix: &str, data: &[u8], patience: &Patience) -> Result<Arrival> {
    let mut siblings = None;
    let guard = protect(owner, parent, prefix, patience, |session| {
        loop {
            match session.create_and_list(prefix, data, CreateMode::EphemeralSequential) {
                Ok((node, listed)) => {
                    siblings = listed;
                    return Ok(node);
                }
                Err(Error::NoParent { .. }) => session.ensure_path(parent, CreateMode::Container)?,
                // The error should name the path that the user gave, if that is at fault.
                Err(error @ Error::InvalidPath { .. }) => return session.sync(parent).and(Err(error)),
                Err(error) => return Err(error),
            }
        }
    })?;
    Ok(Arrival { guard, siblings })
}

/// Has `create` make one ephemeral whose path starts with `prefix`, however many replies are lost.
pub(crate) fn protect(
    owner: &Session,
    parent: &str,
    prefix: &str,
    patience: &Patience,
    mut create: impl FnMut(&Session) -> Result<Created>,
) -> Result<Guard> {
    let mut is_in_doubt = false;
    let outcome = patience.retry(|session| {
        if is_in_doubt && let Some(node) = find_own(session, parent, ZnodePath::from(prefix).name())? {
            return Ok(node);
        }
        let outcome = create(session);
        is_in_doubt = matches!(outcome, Err(Error::ConnectionLoss { .. }));
        outcome
    });
    if is_in_doubt && outcome.is_err() {
        patience.session().delete_prefixed_eventually(parent, ZnodePath::from(prefix).name())?;
    }
    outcome.map(|node| Guard::new(owner, node))
}

fn find_own(session: &Session, parent: &str, prefix: &str) -> Result<Option<Created>> {
    // The server now connected to may not have applied the create yet.
    session.sync(parent)?;
    let children = or_empty(session.children(parent))?;
    let Some(name) = children.iter().find(|name| name.starts_with(prefix)) else { return Ok(None) };
    let path = ZnodePath::join(parent, name);
    Ok(session.exists(&path)?.map(|stat| Created { path, stat }))
}
