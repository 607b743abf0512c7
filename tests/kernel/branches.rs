//! Making and deleting whole branches, whatever their shape.

use zookernel::CreateMode::{Container, Persistent};
use zookernel::{Acl, Error, Op, Perms, Result};

use crate::support::start;

#[test]
fn a_deep_path_takes_few_writes_and_keeps_what_was_there() -> Result<()> {
    let (_, [session]) = start();
    let zxid = || session.set("/", b"", zookernel::Version::ANY).map(|stat| stat.mzxid);
    let level = |depth| "/d".repeat(depth);
    session.create_with_parents(&level(70), b"kept", Persistent)?;
    let before = zxid()?;
    session.create_with_parents(&level(700), b"leaf", Persistent)?;
    assert_eq!(session.descendant_count("/d")?, 699);
    assert_eq!((session.get(&level(70))?.0, session.get(&level(699))?.0.len()), (b"kept"[..].into(), 0));
    session.delete_recursive(&level(2))?;
    assert_eq!(session.descendant_count("/d")?, 0);
    let writes = zxid()? - before;
    assert!(writes < 20, "{writes} writes");
    Ok(())
}

#[test]
fn a_deep_chroot_is_persistent_above_deep_containers() -> Result<()> {
    let (kernel, [session]) = start();
    let root = "/r".repeat(10);
    session.chroot(&root)?.ensure_path(&"/c".repeat(10), Container)?;
    session.delete_recursive(&format!("{root}{}", "/c".repeat(10)))?;
    (0..30).try_for_each(|_| kernel.advance(std::time::Duration::from_secs(60)))?;
    assert_eq!(session.descendant_count("/r")?, 9);
    Ok(())
}

#[test]
fn a_deep_path_that_is_blocked_names_the_level() -> Result<()> {
    let (_, [session]) = start();
    session.create_with_acl("/locked", b"", Persistent, &[Acl::world(Perms::empty())])?;
    let refused = session.ensure_path(&format!("/locked{}", "/d".repeat(20)), Persistent);
    assert_eq!(refused, Err(Error::NoAuth { path: "/locked/d".into(), needs: Perms::CREATE }));
    Ok(())
}

#[test]
fn any_tree_goes_whole_with_its_unreadable_leaves() -> Result<()> {
    for seed in 0..20 {
        let (_, [session]) = start();
        let (mut random, mut paths) = (fastrand::Rng::with_seed(seed), vec!["/top".to_owned()]);
        for index in 0..800 {
            let parent = random.usize(paths.len().saturating_sub(1 << (seed % 10))..paths.len());
            paths.push(format!("{}/{index}", paths[parent / (1 + seed as usize / 10)]));
        }
        paths.iter().try_for_each(|path| session.multi(&[Op::create(path, b"", Persistent)]).map(drop))?;
        for parent in random.choose_multiple(paths.iter(), 5) {
            session.create_with_acl(&format!("{parent}/secret"), b"", Persistent, &[Acl::world(Perms::WRITE)])?;
        }
        session.delete_recursive("/top")?;
        assert_eq!(session.children("/")?.iter().collect::<Vec<_>>(), ["zookeeper"], "seed {seed}");
    }
    Ok(())
}

#[test]
fn a_branch_that_cannot_be_listed_is_named() -> Result<()> {
    let (_, [session]) = start();
    session.ensure_path("/top/open/leaf", Persistent)?;
    session.create_with_acl("/top/dark", b"", Persistent, &[Acl::world(Perms::CREATE | Perms::DELETE)])?;
    session.create("/top/dark/leaf", b"", Persistent)?;
    assert_eq!(session.delete_recursive("/top"), Err(Error::NoAuth { path: "/top/dark".into(), needs: Perms::READ }));
    Ok(())
}

#[test]
fn children_with_the_longest_names_go_too() -> Result<()> {
    let (_, [session]) = start();
    (0..300).try_for_each(|index| session.ensure_path(&format!("/top/{index:060000}/leaf"), Persistent))?;
    (0..20).try_for_each(|index| session.ensure_path(&format!("/top/wide/{index:065526}"), Persistent))?;
    session.delete_recursive("/top/wide")?;
    session.delete_recursive("/top")?;
    assert_eq!(session.exists("/top")?, None);
    Ok(())
}
