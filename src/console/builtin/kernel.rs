//! The `kernel` service.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::{Outcome, View, Visitor, json, method};
use crate::console::service::{Method, Service};
use crate::kernel::traffic::Operation;
use crate::model::{Error, Refusal, Version, ZnodePath};

const MAX_TREE_NODES: usize = 100_000;

type Path = (String,);

pub(super) fn service() -> Service {
    let requests = reads().into_iter().chain(writes().map(|(operation, method)| (operation, method.action())));
    let requests = requests.chain(only_traced()).map(|(operation, method)| method.standing_for(operation));
    let listings = [
        method("string[] tree(string path?, int depth?)", tree),
        method("Session[] sessions()", sessions),
        method("Watch[] watches()", watches),
    ];
    #[cfg(feature = "store")]
    let listings = listings.into_iter().chain([method("int snapshot()", snapshot).action()]);
    requests.chain(listings).fold(Service::new("kernel"), Service::with)
}

fn reads() -> [(Operation, Method); 7] {
    let get = method("Node get(string path)", |visitor, (path,): Path| {
        let (data, stat) = visitor.session()?.get(&path)?;
        Ok(json!({ "data": json::data((!data.is_null()).then_some(&data)), "stat": json::stat(&stat) }))
    });
    let exists = method("Stat exists(string path)", |visitor, (path,): Path| {
        Ok(visitor.session()?.exists(&path)?.as_ref().map(json::stat))
    });
    let children = method("string[] children(string path)", |visitor, (path,): Path| {
        Ok(json!(visitor.session()?.children(&path)?.sorted()))
    });
    let get_acl = method("Acl[] get_acl(string path)", |visitor, (path,): Path| {
        Ok(Value::from_iter(visitor.session()?.get_acl(&path)?.0.iter().map(|entry| json::acl(entry, entry.id()))))
    });
    let count = method("int descendant_count(string path)", |visitor, (path,): Path| {
        Ok(visitor.session()?.descendant_count(&path)?)
    });
    let ephemerals = method("string[] ephemerals()", |visitor, ()| {
        Ok(Value::from_iter(visitor.session()?.ephemerals()?.iter().map(ZnodePath::as_str)))
    });
    [
        (Operation::Get, get),
        (Operation::Exists, exists),
        (Operation::Children, children),
        (Operation::GetAcl, get_acl),
        (Operation::DescendantCount, count),
        (Operation::Ephemerals, ephemerals),
        (
            Operation::Sync,
            method("void sync(string path)", |visitor, (path,): Path| Ok(visitor.session()?.sync(&path)?)),
        ),
    ]
}

fn writes() -> [(Operation, Method); 4] {
    fn expected(version: Option<i32>) -> Version {
        version.map_or(Version::ANY, Version)
    }
    let create = method(
        "string create(string path, Data data?, string mode?, int ttl_ms?)",
        |visitor, (path, data, mode, ttl_ms): (String, Option<Value>, Option<String>, _)| {
            let data = data.as_ref().map(json::parse_data).transpose()?.unwrap_or_default();
            Ok(visitor.session()?.create(&path, &data, json::parse_mode(mode.as_deref(), ttl_ms)?)?.path.to_string())
        },
    );
    let set =
        method("Stat set(string path, Data data, int version?)", |visitor, (path, data, version): (String, _, _)| {
            Ok(json::stat(&visitor.session()?.set(&path, &json::parse_data(&data)?, expected(version))?))
        });
    let delete = method("void delete(string path, int version?)", |visitor, (path, version): (String, _)| {
        Ok(visitor.session()?.delete(&path, expected(version))?)
    });
    let set_acl = method(
        "Stat set_acl(string path, Acl[] acl, int version?)",
        |visitor, (path, acl, version): (String, _, _)| {
            Ok(json::stat(&visitor.session()?.set_acl(&path, &json::parse_acl(acl), expected(version))?))
        },
    );
    [(Operation::Create, create), (Operation::Set, set), (Operation::Delete, delete), (Operation::SetAcl, set_acl)]
}

/// Other clients make these requests.
fn only_traced() -> [(Operation, Method); 4] {
    let refuse = |_: &Visitor, _: Value| -> Outcome<()> { Err("it can be traced and counted, but not invoked".into()) };
    [
        (Operation::Multi, "Result[] multi(Op[] ops)"),
        (Operation::MultiRead, "Result[] multi_read(string[] paths)"),
        (Operation::AddWatch, "void add_watch(string path, string kind)"),
        (Operation::RemoveWatch, "void remove_watch(string path, string kind)"),
    ]
    .map(|(operation, signature)| (operation, method(signature, refuse)))
}

/// The paths of a node and all below it, parents first.
fn tree(visitor: &Visitor, (root, max_depth): (Option<String>, Option<usize>)) -> Outcome<Vec<String>> {
    let (session, root) = (visitor.session()?, root.unwrap_or_else(|| "/".into()));
    let (mut paths, mut unvisited) = (Vec::new(), vec![(root, 0)]);
    while let Some((path, depth)) = unvisited.pop() {
        let is_last = max_depth.is_some_and(|max| depth >= max);
        let names = match (depth == 0 || !is_last).then(|| session.children(&path)) {
            Some(Err(Error::NoNode { .. })) if depth > 0 => continue,
            Some(Err(Error::NoAuth { .. })) if depth > 0 => Default::default(),
            listed => listed.transpose()?.filter(|_| !is_last).unwrap_or_default(),
        };
        if paths.len() + unvisited.len() + names.len() >= MAX_TREE_NODES {
            return Err(format!("there are more than {MAX_TREE_NODES} nodes: give a deeper path, or a depth").into());
        }
        unvisited.extend(names.sorted().iter().rev().map(|name| (ZnodePath::join(&path, name).to_string(), depth + 1)));
        paths.push(path);
    }
    Ok(paths)
}

fn sessions(visitor: &Visitor, (): ()) -> Outcome<Value> {
    let connections = visitor.servers.iter().flat_map(|server| server.connections().unwrap_or_default());
    let addresses: HashMap<_, _> = connections.map(|client| (client.session, client.address.to_string())).collect();
    let sessions = visitor.kernel.list_sessions().into_iter().map(|session| {
        json!({
            "id": session.id.to_string(),
            "timeout_ms": session.timeout.as_millis() as u64,
            "connected": session.is_connected,
            "address": addresses.get(&Some(session.id)),
            "ephemerals": Value::from_iter(session.ephemerals.iter().map(|path| shown(visitor, path))),
        })
    });
    once_safe(visitor, sessions.collect())
}

fn watches(visitor: &Visitor, (): ()) -> Outcome<Value> {
    let watches = visitor.kernel.list_watches().into_iter().map(|watch| {
        let (session, path) = (watch.session.to_string(), shown(visitor, &watch.path));
        json!({ "session": session, "path": path, "kind": json::watch_kind(watch.kind) })
    });
    once_safe(visitor, watches.collect())
}

/// Returns the zxid that it holds.
#[cfg(feature = "store")]
fn snapshot(visitor: &Visitor, (): ()) -> Outcome<crate::model::Zxid> {
    Ok(visitor.kernel.snapshot()?)
}

fn shown(visitor: &Visitor, path: &str) -> String {
    visitor.kernel.inspect(|state| View { state, reader: &visitor.anonymous() }.path(path))
}

fn once_safe(visitor: &Visitor, listing: Value) -> Outcome<Value> {
    visitor.kernel.settle(visitor.kernel.zxid()).map_err(Refusal::into_bare_error)?;
    Ok(listing)
}
