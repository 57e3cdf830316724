//! Applications and join tokens.

use brine_pki::{Applicant, Authority, JoinToken};
use brine_proto::keys::{Application, KeyName, SignedApplication, TokenTerms};

use crate::support::*;

#[test]
fn an_application_cannot_be_altered_on_its_way() {
    let key = key();
    let signed = Applicant::sign(&application("a", &key), &key).unwrap();
    assert_eq!(Applicant::verify(&signed).unwrap().name().key, key.fingerprint());
    for at in 0..signed.body.len() {
        let mut body = signed.body.to_vec();
        body[at] ^= 1;
        assert!(
            Applicant::verify(&SignedApplication { body: body.into(), ..signed.clone() }).is_err(),
            "byte {at}"
        );
    }
}

#[test]
fn an_application_names_the_key_that_signed_it_in_its_one_encoding() {
    let own = key();
    for public_key in [key().public_key(), [own.public_key(), vec![0]].concat(), Vec::new()] {
        let application = Application { public_key: public_key.into(), ..application("a", &own) };
        assert!(Applicant::verify(&Applicant::sign(&application, &own).unwrap()).is_err());
    }
}

#[test]
fn a_token_works_at_every_master_of_its_ca_until_it_expires() {
    let (certificate, key) = Authority::generate(NOW).unwrap();
    let [first, second] = [(); 2].map(|()| Authority::from_pem(&certificate, &key).unwrap());
    let text = JoinToken::create(&first, NOW + 60, None, None).unwrap().reveal();
    let (token, name) = (JoinToken::parse(&format!(" {text}\n")).unwrap(), applicant("a").name().clone());
    let check = |ca: &Authority, now| JoinToken::check(ca, &token.prove(&name), &name, now);
    assert_eq!(token.ca(), second.trust().fingerprint());
    assert!(check(&second, NOW + 59).is_ok());
    assert!(check(&second, NOW + 60).unwrap_err().to_string().contains("expired"));
    assert!(check(&authority(), NOW).is_err());
}

#[test]
fn a_proof_is_good_for_one_key_and_the_tokens_own_terms() {
    let (ca, name) = (authority(), applicant("a").name().clone());
    let proof = JoinToken::create(&ca, NOW + 60, Some(1), Some("a*".into())).unwrap().prove(&name);
    for other in [applicant("a").name(), &KeyName { id: "ab".parse().unwrap(), ..name.clone() }] {
        assert!(JoinToken::check(&ca, &proof, other, NOW).is_err());
    }
    let edits: [fn(&mut TokenTerms); 4] =
        [|it| it.serial ^= 1, |it| it.expires_unix_seconds += 1, |it| it.uses = None, |it| it.ids = None];
    for edit in edits {
        let mut edited = proof.clone();
        edit(&mut edited.terms);
        assert!(JoinToken::check(&ca, &edited, &name, NOW).is_err());
    }
}

#[test]
fn a_token_stays_out_of_errors_and_logs() {
    let token = JoinToken::create(&authority(), NOW, None, None).unwrap();
    let text = token.reveal();
    for length in 0..text.len() {
        assert!(!format!("{:#}", JoinToken::parse(&text[..length]).unwrap_err()).contains("brine1-"));
    }
    assert!(!format!("{token:?}").contains("secret"));
}
