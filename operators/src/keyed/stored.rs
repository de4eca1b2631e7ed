//! Helpers for the stored form of keyed state.
//!
//! State is stored as MessagePack with field names. For small structs that occur once for each
//! record or pane, the names would take more room than the values, so those are stored as tuples.

/// Implements `Serialize` and `Deserialize` for a struct as a tuple of the listed fields.
///
/// The order of the list is the stored format. If it changes, existing checkpoints are misread.
macro_rules! stored_as_tuple {
    ($name:ident $(<$($param:ident),+>)? { $($field:ident),+ }) => {
        impl<$($($param: serde::Serialize),+)?> serde::Serialize for $name<$($($param),+)?> {
            #[inline]
            fn serialize<Ser: serde::Serializer>(
                &self,
                serializer: Ser,
            ) -> std::result::Result<Ser::Ok, Ser::Error> {
                serde::Serialize::serialize(&($(&self.$field,)+), serializer)
            }
        }

        impl<'de, $($($param: serde::Deserialize<'de>),+)?> serde::Deserialize<'de>
            for $name<$($($param),+)?>
        {
            #[inline]
            fn deserialize<De: serde::Deserializer<'de>>(
                deserializer: De,
            ) -> std::result::Result<Self, De::Error> {
                let ($($field,)+) = serde::Deserialize::deserialize(deserializer)?;
                Ok(Self { $($field),+ })
            }
        }
    };
}

pub(crate) use stored_as_tuple;

/// A user's value inside a stored `Option`.
///
/// MessagePack stores `None` and `Some(value)` alike if the value is itself null. This wrapper is
/// stored as a tuple of one element, which keeps the two apart.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Present<T> {
    pub(crate) value: T,
}

stored_as_tuple!(Present<T> { value });

#[cfg(test)]
mod tests {
    use tejo_core::engine::{decode, encode};

    use super::*;

    #[test]
    fn a_present_null_is_stored_as_an_array_and_not_as_none() {
        let state = Some(Present { value: None::<u8> });
        let mut bytes = Vec::new();
        encode(&mut bytes, &state).unwrap();
        assert_eq!(bytes, [0x91, 0xc0]);

        let read: Option<Present<Option<u8>>> = decode(&mut &bytes[..]).unwrap();
        assert_eq!(read, state);
    }
}
