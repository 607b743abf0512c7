//! Bookies in directories: a killed process, damaged files, and the format.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use zookernel::ledger::bookie::{Answer, Request};
use zookernel::ledger::{DiskBookie, Error, Ledgers, Quorums, Result, Serving, State};
use zookernel::{CreateMode, Kernel, Session, ZnodePath};

use crate::support::{call, contents, payload, payloads, quorums};

const NAMES: [&str; 3] = ["a", "b", "c"];
const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/ledger/fixture");

fn serve(ledgers: &Ledgers, dir: &Path, names: &[&str]) -> Result<Vec<Serving>> {
    names.iter().map(|name| ledgers.serve(name, DiskBookie::open(dir.join(name))?)).collect()
}

/// The persistent nodes below `path`, a line for each.
fn dump(session: &Session, path: &str) -> Result<String> {
    let mut text = String::new();
    for name in session.children(path)?.sorted() {
        let child = ZnodePath::join(path, name);
        let (data, stat) = session.get(&child)?;
        if stat.ephemeral_owner.is_none() {
            text += &format!("{child}\t{}\t{}\n", stat.version, String::from_utf8_lossy(&data).replace('\n', "|"));
            text += &dump(session, &child)?;
        }
    }
    Ok(text)
}

fn restore(dump: &str) -> Result<Ledgers> {
    let session = Kernel::new().connect()?;
    for line in dump.lines() {
        let [path, version, data] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line:?}") };
        let data = data.replace('|', "\n");
        session.create_with_parents(path, data.as_bytes(), CreateMode::Persistent)?;
        (0..version.parse().unwrap())
            .try_for_each(|at: i32| session.set(path, data.as_bytes(), at.into()).map(drop))?;
    }
    Ok(Ledgers::new(&session, "/ledgers"))
}

fn files(dir: &Path) -> Vec<PathBuf> {
    let items = fs::read_dir(dir).unwrap().map(|item| item.unwrap().path());
    items.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn copy_tree(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for item in fs::read_dir(from).unwrap().map(|item| item.unwrap()) {
        let (from, to) = (item.path(), to.join(item.file_name()));
        if from.is_dir() {
            copy_tree(&from, &to);
        } else {
            fs::copy(from, to).unwrap();
        }
    }
}

/// Fences one ledger, and then writes to a log until it is killed, saying what is acknowledged.
fn write_until_killed(dir: &Path) -> Result<()> {
    let ledgers = restore(&fs::read_to_string(dir.join("znodes")).unwrap_or_default())?;
    let _bookies = serve(&ledgers, dir, &NAMES)?;
    let mut writer = ledgers.log("log")?.take_over(Quorums::default())?;
    let fenced = ledgers.create(quorums(3, 3, 1))?.id();
    ledgers.recover(fenced)?;
    // The tree does not change from here on, so a copy of it stands in for a durable one.
    fs::write(dir.join("znodes"), dump(ledgers.session(), "/ledgers")?).unwrap();
    println!("\nfenced {fenced}");
    for position in writer.confirmed()..writer.confirmed() + 10_000_000 {
        writer.send(&payload(position))?;
        if position % 50 == 0 {
            writer.wait(position.saturating_sub(20))?;
            println!("acknowledged {}", writer.confirmed());
        }
    }
    Ok(())
}

#[test]
fn b3_a_killed_process_loses_no_acknowledged_entry_and_no_fence() -> Result<()> {
    const VICTIM: &str = "LEDGER_TEST_VICTIM_DIR";
    if let Some(dir) = std::env::var_os(VICTIM) {
        return write_until_killed(dir.as_ref());
    }
    let dir = tempfile::tempdir().unwrap();
    for reports in [1, 7, 40, 23] {
        let mut victim = Command::new(std::env::current_exe().unwrap());
        victim.args(["b3_a_killed_process", "--nocapture"]).env(VICTIM, dir.path()).stdout(Stdio::piped());
        let mut victim = victim.spawn().unwrap();
        let (mut fenced, mut acknowledged) = (0, Vec::new());
        for line in BufReader::new(victim.stdout.take().unwrap()).lines() {
            match line.unwrap().split_once(' ') {
                Some(("fenced", ledger)) => fenced = ledger.parse().unwrap(),
                Some(("acknowledged", end)) => acknowledged.push(end.parse::<u64>().unwrap()),
                _ => {}
            }
            if acknowledged.len() == reports {
                victim.kill().unwrap();
            }
        }
        assert!(!victim.wait().unwrap().success() && acknowledged.len() >= reports);

        for name in NAMES {
            let answer =
                call(&DiskBookie::open(dir.path().join(name))?, Request::Progress { ledger: fenced, at_least: 0 });
            assert!(matches!(answer, Answer::Progress { is_fenced: true, .. }));
        }
        let ledgers = restore(&fs::read_to_string(dir.path().join("znodes")).unwrap())?;
        let (_bookies, log) = (serve(&ledgers, dir.path(), &NAMES)?, ledgers.log("log")?);
        let end = log.take_over(Quorums::default())?.close()?;
        assert!(acknowledged.iter().all(|&acknowledged| acknowledged <= end), "{acknowledged:?} and {end}");
        assert_eq!(contents(log.read(0).map(|record| Ok(record?.entry)))?, payloads(0..end));
        fs::write(dir.path().join("znodes"), dump(ledgers.session(), "/ledgers")?).unwrap();
    }
    Ok(())
}

/// Whether ledger 1 is fenced, and which entries of the others the bookie admits to. `None` is a failed read.
fn testimony(bookie: &DiskBookie) -> (bool, [Option<Vec<bool>>; 2]) {
    let progress = call(bookie, Request::Progress { ledger: 1, at_least: 0 });
    let held = [2, 3].map(|ledger| match call(bookie, Request::Read { ledger, entries: 0..50, is_fencing: false }) {
        Answer::Copies(copies) => Some(copies.iter().map(Option::is_some).collect()),
        _ => None,
    });
    (matches!(progress, Answer::Progress { is_fenced: true, .. }), held)
}

/// The fixture has entries in the journal, in a table and in a file of long values.
#[test]
fn b4_damage_to_any_file_never_reads_as_a_missing_entry_or_fence() {
    let (dir, original) = (tempfile::tempdir().unwrap(), Path::new(FIXTURE).join("a"));
    let truth = [37, 3].map(|length| Vec::from_iter((0..50).map(|entry| entry < length)));
    let (mut cases, mut refused, mut failed) = (0, 0, 0);
    for file in files(&original) {
        let bytes = fs::read(&file).unwrap();
        let flips = (0..bytes.len()).step_by(211).map(|at| {
            let mut flipped = bytes.clone();
            flipped[at] ^= 0x10;
            Some(flipped)
        });
        for damage in flips.chain([None, Some(Vec::new()), Some(bytes[..bytes.len() * 9 / 10].to_vec())]) {
            cases += 1;
            let damaged = dir.path().join(cases.to_string());
            copy_tree(&original, &damaged);
            let target = damaged.join(file.strip_prefix(&original).unwrap());
            damage.map_or_else(|| fs::remove_file(&target), |bytes| fs::write(&target, bytes)).unwrap();
            // A second attempt finds whatever the first has made of the damage.
            let Ok(bookie) = DiskBookie::open(&damaged).or_else(|_| DiskBookie::open(&damaged)) else {
                refused += 1;
                continue;
            };
            let (is_fenced, held) = testimony(&bookie);
            let is_true = held.iter().zip(&truth).all(|(held, truth)| held.as_ref().is_none_or(|held| held == truth));
            assert!(is_fenced && is_true, "{file:?}, case {cases}");
            failed += usize::from(held.contains(&None));
        }
    }
    assert!(refused > 0 && failed > 0 && refused + failed < cases, "{refused} and {failed} of {cases}");
}

#[test]
fn a_directory_that_is_in_use_or_something_elses_is_refused() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    let refusal = |path: &Path| DiskBookie::open(path).unwrap_err().to_string();
    let _open = DiskBookie::open(dir.path().join("deep/down"))?;
    assert!(refusal(&dir.path().join("deep/down")).ends_with("down: it is in use by another bookie"));
    assert!(refusal(dir.path()).ends_with(r#"it holds "deep", which is not a bookie's of this version"#));
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
    Ok(())
}

#[test]
fn a_wiped_directory_cannot_pass_for_its_old_self() -> Result<()> {
    let (dir, ledgers) = (tempfile::tempdir().unwrap(), restore("")?);
    let mut bookies = serve(&ledgers, dir.path(), &NAMES)?;
    let mut writer = ledgers.create(quorums(3, 2, 2))?;
    payloads(0..700).iter().try_for_each(|entry| writer.send(entry).map(drop))?;
    writer.flush()?;
    bookies.pop();
    fs::remove_dir_all(dir.path().join("c")).unwrap();
    assert!(matches!(serve(&ledgers, dir.path(), &["c"]), Err(Error::WrongStore { .. })));

    ledgers.retire("c")?;
    bookies.extend(serve(&ledgers, dir.path(), &["c"])?);
    assert_eq!(ledgers.replicate()?.repaired, [writer.id()]);
    drop(bookies.remove(0));
    assert_eq!(contents(ledgers.open(writer.id())?.entries(0)?)?, payloads(0..700));
    Ok(())
}

/// The fixture was written by version 0.1.0 and must never be made again. It is a log whose first ledger has been
/// truncated, whose second is closed with records 3 to 39, and whose third was left open after record 42.
#[test]
fn the_first_versions_bookie_and_metadata_still_open() -> Result<()> {
    let dir = tempfile::tempdir().unwrap();
    copy_tree(FIXTURE.as_ref(), dir.path());
    let ledgers = restore(&fs::read_to_string(dir.path().join("znodes")).unwrap())?;
    let bookie = DiskBookie::open(dir.path().join("a"))?;
    assert!(matches!(
        call(&bookie, Request::Progress { ledger: 1, at_least: 0 }),
        Answer::Progress { is_fenced: true, .. }
    ));
    let (_serving, log) = (ledgers.serve("a", bookie)?, ledgers.log("log")?);
    assert_eq!((ledgers.list()?, ledgers.metadata(3)?.state), (vec![2, 3], State::Open));

    assert_eq!(log.take_over(quorums(1, 1, 1))?.append(&payload(43))?, 43);
    assert_eq!(contents(log.read(log.first()?).map(|record| Ok(record?.entry)))?, payloads(3..44));
    Ok(())
}

#[test]
fn a_clean_restart_hides_no_acknowledged_record() -> Result<()> {
    let (dir, ledgers) = (tempfile::tempdir().unwrap(), restore("")?);
    let (bookies, log) = (serve(&ledgers, dir.path(), &NAMES)?, ledgers.log("log")?);
    let mut writer = log.take_over(Quorums::default())?;
    payloads(0..100).iter().try_for_each(|record| writer.send(record).map(drop))?;
    writer.flush()?;
    drop((writer, bookies));
    let _bookies = serve(&ledgers, dir.path(), &NAMES)?;
    assert_eq!(contents(log.read(0).map(|record| Ok(record?.entry)))?, payloads(0..100));
    Ok(())
}

#[test]
fn what_is_confirmed_outlasts_a_crash_once_any_ledger_has_been_written_to() -> Result<()> {
    let (dir, ledgers) = (tempfile::tempdir().unwrap(), restore("")?);
    let _bookie = serve(&ledgers, dir.path(), &["a"])?;
    let mut writers = [ledgers.create(quorums(1, 1, 1))?, ledgers.create(quorums(1, 1, 1))?];
    writers.iter_mut().try_for_each(|writer| writer.append(b"").map(drop))?;
    copy_tree(&dir.path().join("a"), &dir.path().join("crashed"));
    let crashed = DiskBookie::open(dir.path().join("crashed"))?;
    let progress = call(&crashed, Request::Progress { ledger: writers[0].id(), at_least: 0 });
    assert_eq!(progress, Answer::Progress { confirmed: writers[0].confirmed(), is_fenced: false });
    Ok(())
}

#[test]
fn deleting_ledgers_gives_their_disk_space_back() -> Result<()> {
    const MIB: usize = 1 << 20;
    let (dir, ledgers) = (tempfile::tempdir().unwrap(), restore("")?);
    let bookie = serve(&ledgers, dir.path(), &["a"])?;
    let mut writers = [ledgers.create(quorums(1, 1, 1))?, ledgers.create(quorums(1, 1, 1))?];
    // Some are long enough to share a file with those that go.
    let kept = Vec::from_iter((0..200).map(|number| payload(number).repeat(if number % 3 == 0 { 500 } else { 1 })));
    for entry in &kept[..100] {
        writers[0].append(&vec![7; MIB])?;
        writers[1].append(entry)?;
    }
    // The journal has a bound of its own.
    let size = || {
        let files = files(dir.path()).into_iter().filter(|file| file.extension().is_none_or(|kind| kind != "jnl"));
        files.map(|file| fs::metadata(file).map_or(0, |file| file.len() as usize)).sum::<usize>()
    };
    ledgers.delete(writers[0].id())?;
    kept[100..].iter().try_for_each(|entry| writers[1].append(entry).map(drop))?;
    // This waits for the work in the background.
    drop(bookie);
    assert!(size() < MIB, "{} bytes are left", size());

    let _bookie = serve(&ledgers, dir.path(), &["a"])?;
    assert_eq!(contents(ledgers.open(writers[1].id())?.entries(0)?)?, kept);
    Ok(())
}

#[test]
#[cfg(unix)]
fn a_bookie_whose_directory_has_gone_withdraws_itself() -> Result<()> {
    let (dir, ledgers) = (tempfile::tempdir().unwrap(), restore("")?);
    let serving = serve(&ledgers, dir.path(), &["a"])?.remove(0);
    let (mut writer, watcher) = (ledgers.create(quorums(1, 1, 1))?, ledgers.session().watcher());
    watcher.children("/ledgers/available")?;
    fs::remove_dir_all(dir.path().join("a")).unwrap();
    // Its open journal takes writes until it needs a new file.
    assert!((0..100).any(|_| writer.append(&vec![7; 4 << 20]).is_err()));
    assert!(serving.failure().unwrap().to_string().starts_with("bookie a failed: its disk cannot be written"));
    watcher.recv()?;
    assert_eq!(ledgers.bookies()?, []);
    Ok(())
}
