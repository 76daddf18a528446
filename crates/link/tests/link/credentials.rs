//! Keys, tokens and their files.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use oarsman_link::{Credentials, HeadKeys, Peer, connect, new_token, token_digest};
use tempfile::tempdir;

#[test]
fn credentials_replace_a_file_privately_and_load_again() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("join.toml");
    fs::write(&path, "old").unwrap();
    let worker = HeadKeys::generate().worker_credentials(vec!["127.0.0.1:1".into()]);
    for (credentials, is_worker) in [(worker.clone(), true), (worker.with_token(new_token()), false)] {
        credentials.save(&path).unwrap();
        assert_eq!(Credentials::load(&path).unwrap(), credentials);
        assert_eq!(credentials.is_worker(), is_worker);
        assert_eq!(fs::read_to_string(&path).unwrap().contains("PRIVATE KEY"), is_worker);
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[tokio::test]
async fn a_missing_file_may_yet_appear_but_a_damaged_one_is_final() {
    let dir = tempdir().unwrap();
    let path = dir.path().join("client.toml");
    assert!(!Credentials::load(&path).unwrap_err().is_refusal());

    fs::write(&path, "token = \"secret").unwrap();
    let error = Credentials::load(&path).unwrap_err();
    assert!(error.is_refusal() && error.to_string().contains("client.toml"), "{error}");
    assert!(!error.to_string().contains("secret"), "{error}");

    fs::write(&path, "addresses = []\nca = 'cut'\ntoken = 'secret'").unwrap();
    let error = connect(&Credentials::load(&path).unwrap()).await.unwrap_err();
    assert!(error.is_refusal() && error.to_string().contains("the CA"), "{error}");
}

#[test]
fn debug_output_hides_secrets() {
    let keys = HeadKeys::generate();
    let (worker, client) =
        (keys.worker_credentials(vec![]), keys.client_credentials(vec![], "secret".into()));
    let shown = format!("{keys:?} {worker:?} {client:?} {:?}", Peer::Client { token: "secret".into() });
    assert!(!shown.contains("secret") && !shown.contains("PRIVATE KEY"), "{shown}");
}

#[test]
fn keys_survive_the_ledgers_encoding() {
    let keys = HeadKeys::generate();
    assert_eq!(postcard::from_bytes::<HeadKeys>(&postcard::to_stdvec(&keys).unwrap()).unwrap(), keys);
}

#[test]
fn tokens_are_fresh_and_their_digest_is_sha_256() {
    assert_eq!(new_token().len(), 64);
    assert_ne!(new_token(), new_token());
    assert_eq!(token_digest("abc")[..4], [0xba, 0x78, 0x16, 0xbf]);
}
