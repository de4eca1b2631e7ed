//! Checks the structure of WKB before the `wkb` crate reads it.
//!
//! That crate takes a type from its lowest three bits, reads the parts of a multi-geometry with the
//! byte order and dimensions of the whole, and ignores bytes left over. Each of those would give a
//! wrong shape and no error.

/// How deeply collections may nest.
const MAX_DEPTH: usize = 32;

// The flags in the type code of EWKB.
const HAS_Z: u32 = 0x8000_0000;
const HAS_M: u32 = 0x4000_0000;
const HAS_SRID: u32 = 0x2000_0000;

// The geometry types. Types 5 and 6 are the multi-line and the multi-polygon.
const POINT: u32 = 1;
const LINE: u32 = 2;
const POLYGON: u32 = 3;
const MULTI_POINT: u32 = 4;
const COLLECTION: u32 = 7;

/// The type of a multi-geometry is this much more than that of its parts.
const MULTI_OFFSET: u32 = MULTI_POINT - POINT;

const ORDINATE_BYTES: usize = 8;

/// The size of an empty ring, which is only its count of points.
const MIN_RING_BYTES: usize = 4;

/// The size of an empty part, which is a byte order, a type code and a count.
const MIN_PART_BYTES: usize = 9;

const TRUNCATED: &str = "the WKB ends too soon";

#[derive(Clone, Copy)]
struct Header {
    little_endian: bool,
    geometry_type: u32,
    /// How many numbers each point has: from 2 to 4.
    ordinates: usize,
    srid: Option<u32>,
}

impl Header {
    /// Whether a geometry with the header `part` may be a part of this one.
    fn admits(self, part: Self) -> bool {
        if self.geometry_type == COLLECTION {
            return true;
        }
        // The `wkb` crate takes the points of a multipoint to have no SRID of their own.
        let has_misplaced_srid = self.geometry_type == MULTI_POINT && part.srid.is_some();
        part.geometry_type == self.geometry_type - MULTI_OFFSET
            && part.little_endian == self.little_endian
            && part.ordinates == self.ordinates
            && !has_misplaced_srid
    }
}

/// Returns the geometry's SRID if it has one, or says what is wrong.
pub(crate) fn validate(bytes: &[u8]) -> Result<Option<u32>, String> {
    let mut validator = Validator { rest: bytes };
    let header = validator.read_header()?;
    validator.check_body(header, 0)?;

    match validator.rest.len() {
        0 => Ok(header.srid),
        extra => Err(format!("{extra} bytes follow its end")),
    }
}

#[inline]
pub(crate) fn read_ordinate(bytes: [u8; ORDINATE_BYTES], little_endian: bool) -> f64 {
    if little_endian {
        f64::from_le_bytes(bytes)
    } else {
        f64::from_be_bytes(bytes)
    }
}

struct Validator<'a> {
    /// The bytes that are not yet checked.
    rest: &'a [u8],
}

impl Validator<'_> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N], String> {
        let (first, rest) = self.rest.split_first_chunk().ok_or(TRUNCATED)?;
        self.rest = rest;
        Ok(*first)
    }

    fn read_u32(&mut self, little_endian: bool) -> Result<u32, String> {
        let bytes = self.take()?;
        Ok(if little_endian {
            u32::from_le_bytes(bytes)
        } else {
            u32::from_be_bytes(bytes)
        })
    }

    fn read_header(&mut self) -> Result<Header, String> {
        let little_endian = match self.take()? {
            [0] => false,
            [1] => true,
            [order] => return Err(format!("the byte order is {order}, not 0 or 1")),
        };

        // EWKB marks z and m with flags. ISO WKB adds 1000 for z, 2000 for m and 3000 for both. A
        // code may not do both.
        let code = self.read_u32(little_endian)?;
        let iso_code = code & !(HAS_Z | HAS_M | HAS_SRID);
        let has_flags = code != iso_code;
        let geometry_type = iso_code % 1000;
        let extra_ordinates = match (iso_code / 1000, geometry_type) {
            (0, POINT..=COLLECTION) => (code & (HAS_Z | HAS_M)).count_ones(),
            (1 | 2, POINT..=COLLECTION) if !has_flags => 1,
            (3, POINT..=COLLECTION) if !has_flags => 2,
            _ => {
                return Err(format!(
                    "the type code {code:#x} is not a point, line, polygon or a collection of them"
                ));
            }
        };

        let srid = if code & HAS_SRID == 0 {
            None
        } else {
            Some(self.read_u32(little_endian)?)
        };
        Ok(Header {
            little_endian,
            geometry_type,
            ordinates: 2 + extra_ordinates as usize,
            srid,
        })
    }

    /// Reads a count of `items`, and checks that the rest has `min_bytes` for each of them.
    fn read_count(
        &mut self,
        header: Header,
        items: &str,
        min_bytes: usize,
    ) -> Result<usize, String> {
        let count = self.read_u32(header.little_endian)? as usize;
        let room = self.rest.len() / min_bytes;
        if count > room {
            return Err(format!(
                "the WKB claims {count} {items} but has room for {room}"
            ));
        }
        Ok(count)
    }

    fn check_body(&mut self, header: Header, depth: usize) -> Result<(), String> {
        match header.geometry_type {
            POINT => self.check_points(header, 1),
            LINE => self.check_line(header),
            POLYGON => self.check_rings(header),
            _ => self.check_parts(header, depth),
        }
    }

    fn check_points(&mut self, header: Header, count: usize) -> Result<(), String> {
        let length = count * header.ordinates * ORDINATE_BYTES;
        let (points, rest) = self.rest.split_at_checked(length).ok_or(TRUNCATED)?;
        self.rest = rest;

        let (ordinates, _) = points.as_chunks();
        let value = |bytes| read_ordinate(bytes, header.little_endian);
        let are_finite = ordinates
            .chunks_exact(header.ordinates)
            .all(|point| value(point[0]).is_finite() && value(point[1]).is_finite());
        if are_finite {
            return Ok(());
        }

        // WKB writes an empty point as one whose ordinates are all NaN.
        let is_empty_point =
            header.geometry_type == POINT && ordinates.iter().all(|bytes| value(*bytes).is_nan());
        if is_empty_point {
            Ok(())
        } else {
            Err("a coordinate is not a finite number".into())
        }
    }

    fn check_line(&mut self, header: Header) -> Result<(), String> {
        let count = self.read_count(header, "points", header.ordinates * ORDINATE_BYTES)?;
        self.check_points(header, count)
    }

    fn check_rings(&mut self, header: Header) -> Result<(), String> {
        for _ in 0..self.read_count(header, "rings", MIN_RING_BYTES)? {
            self.check_line(header)?;
        }
        Ok(())
    }

    fn check_parts(&mut self, header: Header, depth: usize) -> Result<(), String> {
        if depth == MAX_DEPTH {
            return Err(format!(
                "collections nest deeper than the limit of {MAX_DEPTH}"
            ));
        }
        for _ in 0..self.read_count(header, "parts", MIN_PART_BYTES)? {
            let part = self.read_header()?;
            if !header.admits(part) {
                return Err(
                    "a part differs from the whole in type, dimensions or byte order".into(),
                );
            }
            self.check_body(part, depth + 1)?;
        }
        Ok(())
    }
}
