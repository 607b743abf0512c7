//! No text makes the URL or address parser panic, and a URL's canonical text reads back as the same URL.

#![no_main]

use zookernel::registry::{Address, ServiceUrl, decode, encode};

libfuzzer_sys::fuzz_target!(|text: &str| {
    drop((Address::parse_all(text), decode(text)));
    assert_eq!(decode(&encode(text)).as_deref(), Ok(text));
    if let Ok(url) = text.parse::<ServiceUrl>() {
        let again: ServiceUrl = url.as_str().parse().expect("canonical text is valid");
        assert_eq!((&again, again.login(), again.host(), again.path()), (&url, url.login(), url.host(), url.path()));
        assert!(!format!("{url:?}").contains(|c: char| c.is_control() || ('\u{2028}'..='\u{202e}').contains(&c)));
        assert!(again.params().eq(url.params()));
        assert!(ServiceUrl::everything().matches(&url), "{url:?}");
    }
});
