//! Service URLs, matching and addresses.

use zookernel::registry::{self, Address, Registry, ServiceUrl, decode, encode};
use zookernel::{Error, Kernel, Result};

use crate::common::url;

/// The answers were model-labelled from Dubbo's source, then checked by running Dubbo 2.7.23's own classes.
#[test]
fn every_case_agrees_with_dubbo() {
    let cases: Vec<Vec<_>> = include_str!("cases.tsv").lines().skip(1).map(|line| line.split('\t').collect()).collect();
    assert_eq!(cases.len(), 61);
    for case in cases {
        let [id, kind, input, entry, expected, ..] = case[..] else { panic!("{case:?}") };
        assert_eq!(answer(kind, input, entry).as_deref().unwrap_or("ERROR"), expected, "{id}");
    }
}

fn answer(kind: &str, input: &str, entry: &str) -> Result<String> {
    let url = input.parse::<ServiceUrl>();
    let spell = |address: &Address| format!("{}={}", address.scheme(), address.servers().join(","));
    Ok(match kind {
        "match" => url?.matches(&entry.parse()?).to_string(),
        "encode" => encode(input),
        "decode" => decode(input)?,
        "canonical" => url?.to_string(),
        "service_key" => url?.service_key(),
        "node_name" => encode(url?.as_str()),
        "addresses" => Vec::from_iter(Address::parse_all(input)?.iter().map(spell)).join(" "),
        _ => panic!("no such kind: {kind}"),
    })
}

#[test]
fn a_url_has_its_parts() {
    let entry = url("tri://ann:p@ss@[::1]:7/ctx?interface=a.B&default.group=g&flag");
    assert_eq!((entry.scheme(), entry.login()), ("tri", Some(("ann", Some("p@ss")))));
    assert_eq!((entry.host(), entry.port(), entry.path(), entry.interface()), ("[::1]", Some(7), "ctx", "a.B"));
    assert_eq!((entry.param("group"), entry.param("flag"), entry.param("other")), (Some("g"), Some("flag"), None));
    assert_eq!(entry.with_param("flag", "x=y").unwrap().param("flag"), Some("x=y"));
    assert!(entry.with_param("rule", "a&b").is_err());
    assert_eq!((url("a://[::1]/s").port(), url("a://fe80::1:80/s").host()), (None, "fe80::1"));
}

#[test]
fn keys_sort_as_javas_do() {
    // In UTF-16 a surrogate comes before U+FF5E, and in UTF-8 after.
    assert_eq!(url("a://h/s?～=1&𐍈=2").as_str(), "a://h/s?𐍈=2&～=1");
}

#[test]
fn text_as_people_type_it_reads_the_same() {
    assert_eq!(url("\u{feff} DUBBO://h:1//s ? b = 2 & a=1 &\r\n").as_str(), "dubbo://h:1/s?a=1&b=2");
    let addresses = Address::parse_all(" ZooKeeper://a/ ? Backup = b , c:1, & Check=FALSE ;\r\n").unwrap();
    assert_eq!(Vec::from_iter(addresses.iter().map(Address::to_string)), ["zookeeper://a:2181,b:2181,c:1"]);
}

#[test]
fn a_missing_port_is_the_schemes_usual_one() {
    let addresses = Address::parse_all("zookeeper://h|redis://[::1]|multicast://224.5.6.7|simple://h|h").unwrap();
    let servers = Vec::from_iter(addresses.iter().map(|address| address.servers().concat()));
    assert_eq!(servers, ["h:2181", "[::1]:6379", "224.5.6.7:1234", "h:9090", "h:9090"]);
}

#[track_caller]
fn assert_blames<T: std::fmt::Debug>(outcome: Result<T>, expected: &str) {
    match outcome {
        Err(Error::InvalidUrl { part, .. }) => assert!(part.starts_with(expected), "{part} is not {expected}"),
        other => panic!("{other:?} does not blame the {expected}"),
    }
}

#[test]
fn a_bad_url_names_its_part() {
    let long = format!("a://h/{}", "x".repeat(1 << 16));
    let cases = [("h:1/s", "scheme"), ("a b://h", "scheme"), ("a://h:65536", "port"), ("a://h:/s", "port")];
    let more = [("a://h h/s", "host"), ("a://[::1:2/s", "host"), ("a://h/s\nt", "path"), ("a://h?k=a\nb", "param")];
    for (text, part) in cases.into_iter().chain(more).chain([(&long[..], "length")]) {
        assert_blames(text.parse::<ServiceUrl>(), part);
    }
    let message = "a://h:http/s".parse::<ServiceUrl>().unwrap_err().to_string();
    assert_eq!(message, "invalid port in the service URL: \"http\" is not a number from 0 to 65535");
}

#[test]
fn a_url_that_cannot_be_an_entry_is_refused_even_unchecked() {
    let registry = Registry::on(&Kernel::new().connect().unwrap()).unwrap();
    let long = format!("a://h/s?k={}&", "/".repeat(30_000));
    let cases = [("a://h?", "interface"), ("a://h/..?", "interface"), ("empty://h/s?", "scheme"), (&long, "length")];
    for (text, part) in
        cases.into_iter().chain([("a://h/s?category=a/b&", "category"), ("a://h/s?category=a,b&", "category")])
    {
        assert_blames(registry.register(&url(&format!("{text}check=false"))), part);
    }
}

#[test]
fn a_consumer_or_a_rule_never_becomes_a_provider_by_default() {
    let registry = Registry::on(&Kernel::new().connect().unwrap()).unwrap();
    for (scheme, category) in [("consumer", "consumers"), ("route", "routers"), ("override", "configurators")] {
        let bare = url(&format!("{scheme}://h/S"));
        let refusal = registry.register(&bare).unwrap_err().to_string();
        assert!(refusal.ends_with(&format!("add category={category}")), "{refusal}");
        let _held = registry.register(&bare.with_param("category", category).unwrap()).unwrap();
        assert_eq!(registry.lookup(&bare).unwrap(), []);
        // Another program may have left one.
        registry.unregister(&bare).unwrap();
    }
}

#[test]
fn a_bad_address_names_its_part() {
    for (address, part) in [
        ("", "host"),
        ("redis://", "host"),
        ("nacos://h", "scheme"),
        ("redis://h:x", "port"),
        ("redis://::1", "host"),
        ("redis://h?backup=b:-1", "port"),
        ("redis://h?cluster=sharded", "cluster"),
        ("redis://h?db.index=one", "db.index"),
        ("redis://h/app", "path"),
        ("redis://h/2?db.index=3", "db.index"),
        ("redis://a?file=c|redis://b?file=c", "file"),
        ("zookeeper://h?session=5s", "session"),
        ("zookeeper://h?retry.period=0", "retry.period"),
        ("zookeeper://h?check=no", "check"),
        ("zookeeper://h/app", "path"),
        ("multicast://10.0.0.1", "host"),
        ("multicast://a:b@224.5.6.7", "login"),
    ] {
        assert_blames(Address::parse_all(address), part);
    }
}

#[test]
fn each_group_and_database_has_a_cache_file_of_its_own() {
    for (rest, ending) in [
        ("?group=dubbo&db.index=0", ""),
        ("?group=blue", ",group=blue"),
        ("?group=a/b", ",group=a%2Fb"),
        ("?group=/", ",group=%2F"),
        ("?db.index=2", ",db.index=2"),
        ("/2?group=blue", ",group=blue,db.index=2"),
    ] {
        let shown = format!("{:?}", Address::parse_all(&format!("redis://h{rest}&file.cache=true&application=shop")));
        assert!(shown.contains(&format!("dubbo-registry-shop-h-6379{ending}.cache")), "{shown}");
    }
}

#[test]
fn r10_nothing_shows_a_password() {
    for password in ["hun@ter2", "hun/ter2", "hun?ter2", "hun;ter2", "hun|ter2", "hun:ter2 ", "12/ter2", "12?a=ter2"] {
        for place in ["redis://u:PW@h", "redis://:PW@h:x", "u:PW@h/p", "nacos://u:PW@h", "redis://h:x?password=PW"] {
            let text = place.replace("PW", password);
            let shown = format!("{:?} {:?}", Address::parse_all(&text), text.parse::<ServiceUrl>().err());
            assert!(!shown.contains("hun") && !shown.contains("ter2") && !shown.contains(":12"), "{text}: {shown}");
        }
    }
    assert_eq!(
        format!("{:?}", url("a://u:hunter2@h:1/s?db.password=hunter2&z=1")),
        "a://u:***@h:1/s?db.password=***&z=1"
    );
    for text in ["redis://hunter2@h", "zookeeper://hunter2@h"] {
        let shown = format!("{:?} {:?}", Address::parse_all(text).unwrap(), url(text));
        assert!(!shown.contains("hunter2"), "{shown}");
    }
    assert_eq!(registry::Address::parse_all("redis://u:p@ss@h").unwrap()[0].to_string(), "redis://h:6379");
}

#[test]
fn no_debug_form_or_error_steers_a_terminal() {
    let registry = Registry::on(&Kernel::new().connect().unwrap()).unwrap();
    let urls = ["empty://u#:p@h/S#?k#=v#", "a://h#/S?category=#", "a#://h/S", "a://h:#/S", "consumer://h/#"];
    let addresses = ["redis://h#", "redis://u#:p@h?file=#", "redis://h?group=a#", "redis://h/#", "h?backup=b#"];
    for character in ['\u{85}', '\u{9b}', '\u{2028}', '\u{202e}', '\u{2066}'] {
        let fill = |text: &str| text.replace('#', character.encode_utf8(&mut [0; 4]));
        let of_url = |text| match fill(text).parse::<ServiceUrl>() {
            Ok(url) => format!("{url:?} {}", registry.register(&url).unwrap_err()),
            Err(error) => error.to_string(),
        };
        let of_address = |text| match Address::parse_all(&fill(text)) {
            Ok(addresses) => format!("{addresses:?} {}", addresses[0]),
            Err(error) => error.to_string(),
        };
        for shown in urls.map(of_url).into_iter().chain(addresses.map(of_address)) {
            assert!(!shown.contains(character), "{shown:?}");
        }
    }
    assert_eq!(format!("{:?}", url("a://h/服务?k='é\\\"\u{202e}")), r#"a://h/服务?k='é\"\u{202e}"#);
}

#[test]
fn canonical_text_reads_back_as_itself() {
    let (mut random, mut parsed) = (fastrand::Rng::with_seed(8), 0);
    let pieces = ["a", "b", "0", "7", ":", "/", "?", "&", "=", "@", " ", "[", "]", "é", "://", "%"];
    for _ in 0..50_000 {
        let tail: String = (0..random.usize(..10)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        assert_eq!(decode(&encode(&tail)).unwrap(), tail);
        let Ok(first) = format!("s://{tail}").parse::<ServiceUrl>() else { continue };
        let second = url(first.as_str());
        assert_eq!((&second, second.host(), second.path()), (&first, first.host(), first.path()), "{tail}");
        parsed += 1;
    }
    assert!(parsed > 10_000);
}
