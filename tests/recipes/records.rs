//! The counter, configuration and names.

use zookernel::recipes::{Config, Counter, Dialect, Names};
use zookernel::{CreateMode, Error, Result};

use crate::support::{ANY, refusal, start};

#[test]
fn a_counter_is_stored_as_curator_or_kazoo_stores_it() -> Result<()> {
    let (_, [session]) = start();
    Counter::new(&session, "/curator").add(-2)?;
    assert_eq!(session.get("/curator")?.0, [255, 255, 255, 255, 255, 255, 255, 254]);
    session.create("/kazoo", b" 40\r\n", CreateMode::Persistent)?;
    assert_eq!(Counter::new(&session, "/kazoo").dialect(Dialect::Kazoo).add(2)?, 42);
    assert_eq!(session.get("/kazoo")?.0, b"42");
    assert_eq!(refusal(Counter::new(&session, "/kazoo").add(1)), "/kazoo is not a counter: it should hold eight bytes");
    Ok(())
}

#[test]
fn a_counter_refuses_to_overflow_and_survives_the_loss_of_its_receipt() -> Result<()> {
    let (_, [session]) = start();
    let counter = Counter::new(&session, "/n");
    assert_eq!((counter.get()?, counter.set(i64::MAX - 2)?), (0, 0));
    session.delete(&session.ephemerals()?[0], ANY)?;
    counter.add(1)?;
    session.set(&session.ephemerals()?[0], b"", ANY)?;
    counter.add(1)?;
    assert!(refusal(counter.add(1)).contains("would overflow"));
    assert_eq!(counter.get()?, i64::MAX);
    Ok(())
}

#[test]
fn an_update_runs_again_if_any_key_that_it_read_has_changed() -> Result<()> {
    let (_, [session]) = start();
    let config = Config::new(&session, "/c");
    config.set("present", b"1")?;
    let mut rivals = vec!["present", "missing"];
    let sum = config.update_all(&["sum", "present", "missing"], |values| {
        rivals.pop().inspect(|key| config.set(key, b"2").unwrap());
        values[0] = Some(values[1..].iter().flatten().flatten().copied().collect());
        values[0].clone()
    })?;
    assert_eq!(sum.unwrap(), b"22");
    assert_eq!(config.get("sum")?.unwrap().value, b"22");
    assert_eq!(config.keys("")?, ["missing", "present", "sum"]);
    Ok(())
}

#[test]
fn an_update_runs_again_if_its_key_is_removed_and_made_again_meanwhile() -> Result<()> {
    let (_, [session]) = start();
    let (config, mut is_first) = (Config::new(&session, "/c"), true);
    config.set("k", b"old")?;
    config.update("k", |value| {
        if std::mem::take(&mut is_first) {
            config.remove("k").and_then(|_| config.set("k", b"new")).unwrap();
        }
        Some([value.unwrap(), b"!"].concat())
    })?;
    assert_eq!(config.get("k")?.unwrap().value, b"new!");
    Ok(())
}

#[test]
fn a_setting_that_was_removed_and_made_again_no_longer_matches() -> Result<()> {
    let (_, [session]) = start();
    let config = Config::new(&session, "/c");
    assert!(config.compare_and_set("k", None, b"1")?);
    let first = config.get("k")?;
    assert!(config.remove("k")? && !config.remove("k")?);
    config.set("k", b"1")?;
    assert!(!config.compare_and_set("k", first.as_ref(), b"2")? && !config.compare_and_set("k", None, b"2")?);
    assert!(config.compare_and_set("k", config.get("k")?.as_ref(), b"2")?);
    Ok(())
}

#[test]
fn an_update_may_name_a_key_and_those_below_it_in_any_state() -> Result<()> {
    let (_, [session]) = start();
    for (before, after) in (0..8).flat_map(|before| (0..8).map(move |after| (before, after))) {
        let config = Config::new(&session, &format!("/c{before}{after}"));
        let keys = ["a/b/c", "a", "a/b"];
        let mut outcome = Ok(());
        for state in [before, after] {
            let value = |key: usize| (state >> key & 1 == 1).then(|| vec![state]);
            outcome = config.update_all(&keys, |values| (0..3).for_each(|key| values[key] = value(key)));
        }
        // A key cannot be there without the keys above it.
        if matches!(after, 0 | 2 | 6 | 7) {
            outcome?;
            let present =
                config.get_all(&keys)?.into_iter().rev().fold(0, |state, key| state * 2 + u8::from(key.is_some()));
            assert_eq!(present, after);
        } else {
            assert!(refusal(outcome).contains("below it"));
        }
    }
    Ok(())
}

#[test]
fn an_update_runs_once_and_makes_only_the_parents_of_what_it_writes() -> Result<()> {
    let (_, [session]) = start();
    for root in ["/c", "/"] {
        let (config, mut runs) = (Config::new(&session, root), 0);
        config.update_all(
            &["db/eu/primary", "db", "db/eu/spare", "db/us/spare", "only/read", "only/seen"],
            |values| {
                runs += 1;
                if values[1].is_none() {
                    (values[0], values[1]) = (Some(b"alpha".to_vec()), Some(b"on".to_vec()));
                }
            },
        )?;
        assert_eq!((runs, config.get("only")?), (1, None));
        assert_eq!([config.keys("db")?, config.keys("db/eu")?], [["eu"], ["primary"]]);
        assert_eq!(config.get("db")?.unwrap().value, b"on");
    }
    Ok(())
}

#[test]
fn an_update_runs_again_if_a_key_appears_below_a_parent_that_it_leaves_makes_or_removes() -> Result<()> {
    let (_, [session]) = start();
    for (index, other) in ["elsewhere", "a/b/sibling", "a"].into_iter().enumerate() {
        let (config, mut runs) = (Config::new(&session, &format!("/c{index}")), 0);
        config.set("a", b"")?;
        config.update_all(&["a/b/c", other], |values| {
            runs += 1;
            if values[0].is_none() {
                config.set("a/b/c", b"1").unwrap();
                values[1] = values[1].take().xor(Some(vec![]));
            }
        })?;
        assert_eq!((runs, config.get(other)?.is_some()), (2, other == "a"));
    }
    Ok(())
}

#[test]
fn a_change_that_is_refused_or_declined_makes_no_node() -> Result<()> {
    let (_, [session]) = start();
    let config = Config::new(&session, "/c");
    config.set("full/below", b"")?;
    let refused = config.update_all(&["new/deep", "full"], |values| values.swap(0, 1));
    assert!(matches!(refused, Err(Error::NotEmpty { .. })));
    assert_eq!(config.keys("")?, ["full"]);
    assert!(!Counter::new(&session, "/counters/n").compare_and_set(1, 2)?);
    assert!(session.exists("/counters")?.is_none());
    Ok(())
}

#[test]
fn a_subscription_ends_on_the_latest_value_across_a_disconnect_and_an_expiry() -> Result<()> {
    let (kernel, [writer, reader]) = start();
    let (config, mut updates) = (Config::new(&writer, "/c"), Config::new(&reader, "/c").subscribe("k"));
    assert_eq!(updates.recv()?, None);
    kernel.disconnect(reader.id())?;
    config.set("k", b"1")?;
    config.set("k", b"2")?;
    assert_eq!(updates.try_recv()?, None);
    kernel.reconnect(reader.id())?;
    assert_eq!(updates.recv()?.unwrap().value, b"2");
    kernel.expire(reader.id())?;
    config.set("k", b"3")?;
    assert_eq!(updates.recv()?.unwrap().value, b"3");
    assert_eq!(updates.try_recv()?, None);
    Ok(())
}

#[test]
fn a_name_can_be_bound_and_unbound_above_other_names() -> Result<()> {
    let (_, [session]) = start();
    let names = Names::new(&session, "/n");
    names.bind("eu/db", b"1")?;
    assert!(names.resolve("eu")?.is_none() && !names.unbind("eu")?);
    names.bind("eu", b"2")?;
    assert!(matches!(names.bind("eu", b"3"), Err(Error::NodeExists { .. })));
    assert!(names.unbind("eu")? && names.resolve("eu")?.is_none());
    assert_eq!((names.list("")?, names.list("eu")?), (vec!["eu".to_owned()], vec!["db".to_owned()]));

    let id = names.unique_id()?;
    session.delete_recursive("/n")?;
    assert!(names.unique_id()? > id);
    Ok(())
}

#[test]
fn a_key_that_makes_no_sense_is_refused_by_name() {
    let (_, [session]) = start();
    let config = Config::new(&session, "/c");
    for key in ["", "/a", "a/", "a//b", "_receipt-1", "..", "a\n"] {
        let quoted = key.escape_debug().to_string();
        assert!(refusal(config.set(key, b"")).contains(&quoted), "{key:?}");
        assert!(refusal(config.subscribe(key).recv()).contains(&quoted), "{key:?}");
    }
    assert!(refusal(config.update_all(&["a", "a"], |_| ())).contains("named twice"));
    assert!(refusal(Names::new(&session, "/c").bind("a", b"")).contains("empty value"));
}
