//! A hash of what JSON text means, which is the same however the keys of its objects are ordered.

use std::{
    fmt,
    hash::{Hash, Hasher},
};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use siphasher::sip::SipHasher13;

pub(crate) struct Fingerprint(pub(crate) u64);

impl Fingerprint {
    /// `sort` tells `1` from `"1"`, and `[]` from `{}`.
    fn of(sort: u64, value: impl Hash) -> Self {
        let mut hasher = SipHasher13::new_with_keys(sort, 0);
        value.hash(&mut hasher);
        Self(hasher.finish())
    }
}

impl<'de> Deserialize<'de> for Fingerprint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(0))
    }
}

impl<'de> Visitor<'de> for Fingerprint {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(Self::of(0, ()))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Self, E> {
        Ok(Self::of(1, value))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Self, E> {
        Ok(Self::of(2, value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Self, E> {
        Ok(Self::of(3, value))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Self, E> {
        Ok(Self::of(4, value.to_bits()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Self, E> {
        Ok(Self::of(5, value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        let mut all = Self::of(6, ());
        while let Some(Self(item)) = items.next_element()? {
            all = Self::of(6, (all.0, item));
        }
        Ok(all)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        let mut sum = 0_u64;
        while let Some((Self(key), Self(value))) = fields.next_entry()? {
            sum = sum.wrapping_add(Self::of(7, (key, value)).0);
        }
        Ok(Self::of(8, sum))
    }
}
