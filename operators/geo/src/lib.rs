//! Geometry from WKB and EWKB, as PostGIS exports it.
//!
//! A [`Geometry`] can be a field of a record. It is read from text of hex digits, and written as
//! the same text. Malformed WKB fails to deserialize, so a source makes a dead letter of its
//! record. For a field that may hold no geometry, use [`optional`].
//!
//! `Geometry` measures distances to a [`Point`], and compares geometries within a tolerance. For
//! other algorithms, [`Geometry::shape`] gives the geometry as a type of the `geo` crate.

mod compare;
mod decode;
mod distance;
mod geometry;
mod serialization;
mod validate;
mod vertices;

#[doc(no_inline)]
pub use ::geo::Point;
pub use geometry::Geometry;
pub use serialization::optional;
