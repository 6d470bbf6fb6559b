//! A brain's Ed25519 key pair.

use std::fmt;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const FILE_FORMAT: &str = "skep-identity-v1 ";
const KEY_PREFIX: &str = "ed25519:";

#[derive(Debug, thiserror::Error)]
pub enum IdentityError {
    #[error("{0}: {1}")]
    File(PathBuf, io::Error),
    #[error("{0} is not an identity that this version of Skep can read")]
    Format(PathBuf),
    #[error("a key is \"{KEY_PREFIX}\" and 43 more characters, as `skep peer id` prints it")]
    Key,
}

pub struct Identity(SigningKey);

impl Identity {
    pub fn load(path: &Path) -> Result<Self, IdentityError> {
        let text = std::fs::read_to_string(path).map_err(|cause| IdentityError::File(path.into(), cause))?;
        let seed = text.trim().strip_prefix(FILE_FORMAT).and_then(decode);
        Ok(Self(SigningKey::from_bytes(&seed.ok_or_else(|| IdentityError::Format(path.into()))?)))
    }

    /// A new file is owner-only and appears whole. Of two racing creators, both get the winner's.
    pub fn load_or_create(path: &Path) -> Result<Self, IdentityError> {
        if !path.exists() {
            match create(path) {
                Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => {
                    return Err(IdentityError::File(path.into(), cause));
                }
                _ => {}
            }
        }
        Self::load(path)
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.verifying_key())
    }

    /// Each use of the key starts its messages with a prefix that no other use has.
    pub fn sign(&self, message: &[u8]) -> [u8; 64] {
        self.0.sign(message).to_bytes()
    }

    /// A commit's signature, in the SSH format that git verifies.
    pub fn sign_for_git(&self, commit: &[u8]) -> Result<String, ssh_key::Error> {
        let key = ssh_key::PrivateKey::from(ssh_key::private::Ed25519Keypair::from(&self.0));
        key.sign("git", ssh_key::HashAlg::Sha512, commit)?.to_pem(ssh_key::LineEnding::LF)
    }
}

fn create(path: &Path) -> io::Result<()> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).map_err(io::Error::other)?;
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{FILE_FORMAT}{}", URL_SAFE_NO_PAD.encode(seed))?;
    file.as_file().sync_all()?;
    file.persist_noclobber(path)?;
    std::fs::File::open(folder)?.sync_all()
}

fn decode(text: &str) -> Option<[u8; 32]> {
    URL_SAFE_NO_PAD.decode(text).ok()?.try_into().ok()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey(VerifyingKey);

impl PublicKey {
    /// The name of its brain's folder in a store.
    pub fn id(&self) -> String {
        hex::encode(self.0.as_bytes())
    }

    /// As OpenSSH spells it, for git's `allowed_signers` and a forge's signing keys.
    pub fn to_openssh(&self) -> Result<String, ssh_key::Error> {
        ssh_key::PublicKey::from(ssh_key::public::Ed25519PublicKey::from(&self.0)).to_openssh()
    }

    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        Signature::from_slice(signature)
            .is_ok_and(|signature| self.0.verify_strict(message, &signature).is_ok())
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{KEY_PREFIX}{}", URL_SAFE_NO_PAD.encode(self.0.as_bytes()))
    }
}

impl FromStr for PublicKey {
    type Err = IdentityError;

    fn from_str(text: &str) -> Result<Self, IdentityError> {
        let bytes = text.trim().strip_prefix(KEY_PREFIX).and_then(decode).ok_or(IdentityError::Key)?;
        VerifyingKey::from_bytes(&bytes).map(Self).map_err(|_| IdentityError::Key)
    }
}

impl Serialize for PublicKey {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for PublicKey {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?.parse().map_err(de::Error::custom)
    }
}
