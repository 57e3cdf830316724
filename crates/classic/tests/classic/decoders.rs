//! Gives any bytes to every decoder, and checks what must hold of the results. The fuzzer runs this too.

use std::sync::LazyLock;

use brine_classic::packed::Packed;
use brine_classic::parse::{self, Envelope, Load};
use brine_classic::seal::SealKey;
use brine_classic::zmtp::{self, Header};
use brine_classic::{Hash, PublicKey};
use brine_proto::NodeId;
use tokio::runtime::{Builder, Runtime};

const MAX_BYTES: usize = 4096;

pub fn exercise(bytes: &[u8]) {
    stream(bytes);
    request(bytes);
    let key = SealKey([7; 56]);
    assert_eq!(key.open(bytes), None);
    assert_eq!(key.open(&key.seal(&[bytes])).as_deref(), Some(bytes));
    for key in [PublicKey::from_pem(bytes), PublicKey::from_der(bytes)].into_iter().flatten() {
        assert_eq!(PublicKey::from_der(key.der()).unwrap(), key);
        key.verify(Hash::Sha1, b"", &bytes[..bytes.len().min(256)]);
    }
}

fn stream(mut input: &[u8]) {
    static RUNTIME: LazyLock<Runtime> =
        LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
    RUNTIME.block_on(async {
        let mut after_handshake = input;
        if zmtp::handshake(&mut after_handshake, &mut Vec::new(), "ROUTER", &["REQ"]).await.is_ok() {
            input = after_handshake;
        }
        while let Ok(header) = Header::read(&mut input).await
            && let Ok(body) = header.body(&mut input, MAX_BYTES as u64).await
        {
            assert!(body.len() <= MAX_BYTES && body.len() as u64 == header.length);
            assert!(
                zmtp::pong(&body).is_none()
                    || !header.is_command()
                    || zmtp::subscription(header, &body).is_none()
            );
            request(&body);
        }
    });
}

fn request(bytes: &[u8]) {
    let id: NodeId = "m".parse().unwrap();
    match Envelope::parse(bytes) {
        Ok(Envelope::Sealed(sealed)) => assert!(!sealed.id.as_str().contains(['/', '\0'])),
        Ok(Envelope::SignIn(load)) => assert_eq!(load.text("cmd"), Some("_auth")),
        Ok(Envelope::Clear) | Err(_) => {}
    }
    if let Some(load) = Load::parse(bytes, &id) {
        assert_eq!(load.fields.text("id"), Some("m"));
    }
    let Some(packed) = Packed::new(bytes) else { return };
    let modern = packed.to_modern();
    assert_eq!(Packed::new(&modern).expect("repacking keeps it one value").to_modern(), modern);
    for fields in std::iter::once(packed).chain(packed.items()).filter_map(Packed::fields) {
        let result = parse::result(&fields, MAX_BYTES);
        assert!(result.data.len() <= MAX_BYTES);
        result.value();
        assert!(!parse::work(&fields).calls()[0].function.contains('\n'));
        let tag = fields.text("tag").unwrap_or_default();
        assert!(!(tag.starts_with("salt/auth/") && parse::may_fire(&id, tag)));
    }
}
