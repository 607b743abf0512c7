//! `zookernel dump` and `zookernel repair`.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use zookernel::{Acl, CreateMode, Kernel, Perms, Result};

use crate::support::*;

/// What it printed if it succeeded, and otherwise its complaint.
fn zookernel(command: &str, dir: impl AsRef<Path>, more: &[&str]) -> Result<String, String> {
    let mut program = Command::new(env!("CARGO_BIN_EXE_zookernel"));
    let output = program.args(command.split(' ')).arg(dir.as_ref()).args(more).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn dump_shows_a_directory_in_use_as_a_tree_and_as_json() -> Result<()> {
    let dir = scratch();
    let session = Kernel::open(&dir)?.connect()?;
    session.create("/app", "größe \"1\"\n\x1b[2J".as_bytes(), CreateMode::Container)?;
    session.create_with_acl("/app/secret", b"\xff\0", CreateMode::Persistent, &[Acl::ip(Perms::ALL, "::1")])?;
    session.create("/app/lease", &[b'x'; 101], CreateMode::Ttl(Duration::from_secs(90)))?;
    let stat = session.create("/app/lease/me", b"", CreateMode::Ephemeral)?.stat;

    let expected = [
        r#"/app = "größe \"1\"\n\u{1b}[2J"  [container]"#,
        &format!(r#"  lease = "{}"... (101 bytes)  [ttl 90000 ms]"#, "x".repeat(100)),
        &format!("    me  [ephemeral of {}]", session.id()),
        r#"  secret = b"\xff\x00"  [acl ip:::1:cdrwa]"#,
    ];
    assert_eq!(zookernel("dump", &dir, &["/app/"]).unwrap().lines().collect::<Vec<_>>(), expected);

    let all: Value = serde_json::from_str(&zookernel("dump", &dir, &["--json"]).unwrap()).unwrap();
    let (nodes, id) = (all["nodes"].as_array().unwrap(), session.id().to_string());
    assert_eq!((&all["zxid"], nodes.len(), &all["sessions"][0]["id"]), (&json!(5), 8, &json!(id)));
    assert_eq!((&nodes[1]["data"], &nodes[4]["data_base64"]), (&json!("größe \"1\"\n\x1b[2J"), &json!("/wA=")));
    let stat = json!({
        "czxid": 5, "mzxid": 5, "pzxid": 5, "ctime": stat.ctime, "mtime": stat.mtime, "version": 0, "cversion": 0,
        "aversion": 0, "data_length": 0, "num_children": 0, "ephemeral_owner": id,
    });
    let acl = json!([{"scheme": "world", "id": "anyone", "perms": "cdrwa"}]);
    assert_eq!(nodes[3], json!({"path": "/app/lease/me", "data": "", "mode": "ephemeral", "acl": acl, "stat": stat}));

    assert_eq!(zookernel("dump", &dir, &["/none"]).unwrap_err(), "zookernel: /none does not exist\n");
    assert!(zookernel("dump", &dir, &["app"]).unwrap_err().contains("invalid path"));
    assert!(zookernel("repair", &dir, &[]).unwrap_err().contains("already in use"));
    assert!(zookernel("serve --listen 127.0.0.1:0 --data-dir", &dir, &[]).unwrap_err().contains("already in use"));
    Ok(())
}

#[test]
fn damage_points_to_repair_which_changes_nothing_in_a_dry_run() {
    let dir = scratch();
    fill(&dir, 1, 3);
    assert!(zookernel("repair", &dir, &[]).unwrap().starts_with("Nothing to repair"));
    edit(&numbered(&dir, "log")[0], |bytes| bytes[500] ^= 1);
    let before = files(&dir);
    for command in ["dump", "serve --listen 127.0.0.1:0 --data-dir"] {
        let complaint = zookernel(command, &dir, &[]).unwrap_err();
        assert!(complaint.contains("log.1 is damaged at offset") && complaint.contains("zookernel repair"));
    }
    assert!(zookernel("repair", &dir, &["--dry-run"]).unwrap().contains("create /n-0000000002"));
    assert!(files(&dir) == before);
    assert!(zookernel("repair", &dir, &[]).unwrap().trim_end().ends_with("before-repair-1"));
    assert_eq!(filled(&dir), 1);
}

#[test]
fn a_backup_of_a_busy_directory_has_every_acknowledged_write() -> Result<()> {
    let (dir, backups) = (scratch(), scratch());
    let session = Kernel::open(zookernel::store::DataDir::new(&dir).snap_count(50))?.connect()?;
    let write = || session.set("/", b"", zookernel::Version::ANY).map(|stat| stat.version.0);
    let stop = zookernel::Cancel::new();
    let backed_up = std::thread::scope(|scope| {
        scope.spawn(|| while !stop.is_cancelled() && write().is_ok() {});
        let back_up = |round| {
            let to = format!("{}/{round}", backups.path().display());
            (write(), zookernel("backup", &dir, &[&to]), to)
        };
        let backed_up: Vec<_> = (0..10).map(back_up).collect();
        stop.cancel();
        backed_up
    });
    for (acknowledged, said, to) in backed_up {
        assert!(said.unwrap().starts_with("Backed up"));
        assert!(Kernel::open(&to)?.connect()?.get("/")?.1.version.0 >= acknowledged?);
        assert!(zookernel("backup", &dir, &[&to]).unwrap_err().contains("has a tree already"));
    }
    Ok(())
}

#[test]
fn dump_warns_of_a_directory_with_no_log_and_its_json_cannot_command_a_terminal() -> Result<()> {
    let (dir, lone, text) = (scratch(), scratch(), "é\u{9b}2J\u{202e}\u{e0001}");
    Kernel::open(&dir)?.connect()?.create("/n", text.as_bytes(), CreateMode::Persistent)?;
    zookernel::store::DataDir::new(&dir).back_up(&lone)?;
    let dump =
        || Command::new(env!("CARGO_BIN_EXE_zookernel")).args(["dump", "--json"]).arg(lone.path()).output().unwrap();
    assert_eq!(dump().stderr, b"", "a backup is known to be whole");
    std::fs::remove_file(lone.path().join("zookernel.log")).unwrap();
    let output = dump();
    assert!(String::from_utf8_lossy(&output.stderr).contains("there is no log"));
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_eq!(printed.matches(|character: char| !character.is_ascii()).collect::<String>(), "é");
    assert_eq!(serde_json::from_str::<Value>(&printed).unwrap()["nodes"][1]["data"], text);
    Ok(())
}
