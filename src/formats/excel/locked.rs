//! Opens workbooks that have a password: xlsx with agile encryption, and xls with RC4 by CryptoAPI.

use std::collections::HashMap;
use std::io::Seek;

use aes::cipher::{BlockDecrypt, KeyInit};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use cfb::CompoundFile;
use quick_xml::events::Event;
use sha1::{Digest, Sha1};

use super::records::{BEGIN, FILE_PASS, SHEET, UNKNOWN, compound_file, file_pass, record, stream};
use crate::error::{Error, Result};
use crate::formats::{Ranges, Seekable};

/// The hash of two texts, one after the other.
type Hasher = fn(&[u8], &[u8]) -> Vec<u8>;

/// The most rounds of hashing that the format allows.
const MOST_ROUNDS: u32 = 10_000_000;
/// What the keys for a check of the password, for that check's hash and for the real key are made with.
const PURPOSES: [u64; 3] = [0xfea7_d276_3b4b_9e79, 0xd7aa_0f6d_3061_344e, 0x146e_0be7_abac_d0d6];

/// The types of record that are never encrypted.
const PLAIN: [u16; 7] = [BEGIN, FILE_PASS, 0x0194, 0x0195, 0x00e1, 0x0196, 0x0138];

/// The workbook without its encryption, in memory; or as it is, if it has none. Blocks.
pub(super) fn unlocked(mut bytes: Seekable, password: &str) -> Result<Seekable> {
    let Ok(mut file) = CompoundFile::open(bytes.clone()) else { return Ok(bytes) };
    let mut stream = |name| stream(&mut file, name);
    let password = Vec::from_iter(password.encode_utf16().flat_map(u16::to_le_bytes));
    let plain = match (stream("EncryptionInfo")?, stream("EncryptedPackage")?, stream("Workbook")?)
    {
        (Some(info), Some(package), _) => Some(xlsx(&info, &package, &password)),
        (.., Some(records)) if is_locked(&records) => Some(xls(records, &password)),
        _ => None,
    };
    let Some(plain) = plain else { return Ok(bytes.rewind().map(|()| bytes)?) };
    let unknown = || Error::new("its encryption is damaged, or of a kind that is not supported");
    let plain = plain.ok_or_else(|| unknown().help("save it again as xlsx, with Excel"))??;
    Ok(Seekable::new(Ranges::of_bytes(plain.into())))
}

fn wrong_password() -> Option<Result<Vec<u8>>> {
    Some(Err(Error::new("the password is wrong")))
}

/// The attributes of an element that says how something is encrypted.
struct Cipher(HashMap<String, String>);

impl Cipher {
    fn find(xml: &str, name: &str) -> Option<Self> {
        let mut reader = quick_xml::Reader::from_str(xml);
        loop {
            match reader.read_event().ok()? {
                Event::Empty(tag) | Event::Start(tag) if tag.local_name().into_inner() == name => {
                    let pairs = tag.attributes().flatten();
                    let pairs =
                        pairs.map(|it| (it.key.into_inner().to_owned(), it.value.into_owned()));
                    return Some(Self(pairs.collect()));
                }
                Event::Eof => return None,
                _ => {}
            }
        }
    }

    fn bytes(&self, name: &str) -> Option<Vec<u8>> {
        STANDARD.decode(self.0.get(name)?).ok()
    }

    fn number(&self, name: &str) -> Option<u32> {
        self.0.get(name)?.parse().ok()
    }

    fn hasher(&self) -> Option<Hasher> {
        Some(match self.0.get("hashAlgorithm")?.as_str() {
            "SHA1" | "SHA-1" => hash::<Sha1>,
            "SHA256" => hash::<sha2::Sha256>,
            "SHA384" => hash::<sha2::Sha384>,
            "SHA512" => hash::<sha2::Sha512>,
            _ => return None,
        })
    }

    /// A key that is too long is cut, and one that is too short is filled up.
    fn decrypt(&self, key: &[u8], start: &[u8], bytes: &[u8]) -> Option<Vec<u8>> {
        let mode = [self.0.get("cipherAlgorithm")?, self.0.get("cipherChaining")?];
        let key = [key, &[0x36; 32]].concat();
        match self.number("keyBits").filter(|_| mode == ["AES", "ChainingModeCBC"])? {
            128 => unchained::<aes::Aes128>(&key[..16], start, bytes),
            192 => unchained::<aes::Aes192>(&key[..24], start, bytes),
            256 => unchained::<aes::Aes256>(&key[..32], start, bytes),
            _ => None,
        }
    }
}

fn hash<H: Digest>(first: &[u8], second: &[u8]) -> Vec<u8> {
    H::new().chain_update(first).chain_update(second).finalize().to_vec()
}

/// Each block was mixed with the one before it, and the first with `start`.
fn unchained<C: BlockDecrypt + KeyInit>(key: &[u8], start: &[u8], bytes: &[u8]) -> Option<Vec<u8>> {
    let (cipher, mut plain) = (C::new_from_slice(key).ok()?, bytes.to_vec());
    plain.chunks_exact_mut(16).for_each(|block| cipher.decrypt_block(block.into()));
    plain
        .iter_mut()
        .zip(start.get(..16)?.iter().chain(bytes))
        .for_each(|(it, before)| *it ^= before);
    Some(plain)
}

fn xlsx(info: &[u8], package: &[u8], password: &[u8]) -> Option<Result<Vec<u8>>> {
    let xml = str::from_utf8(info.strip_prefix(&[4, 0, 4, 0])?.get(4..)?).ok()?;
    let (lock, data) = (Cipher::find(xml, "encryptedKey")?, Cipher::find(xml, "keyData")?);
    let (hash, salt) = (lock.hasher()?, lock.bytes("saltValue")?);
    let rounds = 0..lock.number("spinCount").filter(|it| *it <= MOST_ROUNDS)?;
    let secret = rounds.fold(hash(&salt, password), |it, round| hash(&round.to_le_bytes(), &it));
    let open = |purpose: u64, name| {
        lock.decrypt(&hash(&secret, &purpose.to_be_bytes()), &salt, &lock.bytes(name)?)
    };
    let check = hash(open(PURPOSES[0], "encryptedVerifierHashInput")?.get(..salt.len())?, &[]);
    if !open(PURPOSES[1], "encryptedVerifierHashValue")?.starts_with(&check) {
        return wrong_password();
    }
    let key = open(PURPOSES[2], "encryptedKeyValue")?;
    let (hash, salt) = (data.hasher()?, data.bytes("saltValue")?);
    let ((len, segments), mut plain) = (package.split_first_chunk()?, Vec::new());
    for (segment, number) in segments.chunks(4096).zip(0_u32..) {
        plain.extend(data.decrypt(&key, &hash(&salt, &number.to_le_bytes()), segment)?);
    }
    plain.truncate(u64::from_le_bytes(*len).try_into().ok()?);
    Some(Ok(plain))
}

fn is_locked(records: &[u8]) -> bool {
    file_pass(records).is_some()
}

fn xls(mut records: Vec<u8>, password: &[u8]) -> Option<Result<Vec<u8>>> {
    let start = file_pass(&records)?;
    let [1, 0, 2..=4, 0, 2, 0, info @ ..] = &records[start + 4..] else { return None };
    let number = |at: usize| Some(u32::from_le_bytes(*info.get(at..)?.first_chunk()?) as usize);
    let (key_len, verifier) = (number(24)?.max(40) / 8, info.get(8 + number(4)?..)?.get(..60)?);
    let secret = hash::<Sha1>(&verifier[4..20], password);
    let stream = |block: u32| {
        let mut key = hash::<Sha1>(&secret, &block.to_le_bytes());
        key.truncate(key_len);
        key.resize(if key_len == 5 { 16 } else { key.len() }, 0);
        rc4(&key)
    };
    let check = verifier[20..36].iter().chain(&verifier[40..]).zip(stream(0)).map(|(a, b)| a ^ b);
    let check = Vec::from_iter(check);
    if hash::<Sha1>(&check[..16], &[]) != check[16..] {
        return wrong_password();
    }
    // The key stream goes on over what is not encrypted.
    let (mut keys, mut at) = ((0..).flat_map(|block| stream(block).take(1024)), 0);
    while let Some((kind, len)) = record(&records, at) {
        let plain = if PLAIN.contains(&kind) { len } else { 4 * usize::from(kind == SHEET) };
        let bytes = records[at..].iter_mut().take(4 + len).zip(&mut keys);
        bytes.skip(4 + plain).for_each(|(byte, key)| *byte ^= key);
        at += 4 + len;
    }
    records[start..][..2].copy_from_slice(&UNKNOWN.to_le_bytes());
    Some(compound_file(&records))
}

fn rc4(key: &[u8]) -> impl Iterator<Item = u8> + use<> {
    let (mut state, mut j): ([u8; 256], u8) = (std::array::from_fn(|it| it as u8), 0);
    for (i, byte) in key.iter().cycle().take(256).enumerate() {
        j = j.wrapping_add(state[i]).wrapping_add(*byte);
        state.swap(i, j.into());
    }
    (0..256).cycle().skip(1).scan(0_u8, move |j, i| {
        *j = j.wrapping_add(state[i]);
        state.swap(i, usize::from(*j));
        Some(state[usize::from(state[i].wrapping_add(state[usize::from(*j)]))])
    })
}
