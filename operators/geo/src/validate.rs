//! Checks the structure of WKB before the `wkb` crate reads it.
//!
//! That crate takes a type from its lowest three bits, reads the parts of a multi-geometry with the
//! byte order and dimensions of the whole, and ignores bytes left over. Each of those would give a
//! wrong shape and no error.

/// How deeply collections may nest.
const MAX_DEPTH: usize = 32;

const HAS_Z: u32 = 0x8000_0000;
const HAS_M: u32 = 0x4000_0000;
const HAS_SRID: u32 = 0x2000_0000;

#[derive(Clone, Copy, PartialEq)]
struct Header {
    little_endian: bool,
    kind: u32,
    ordinates: usize,
    srid: Option<u32>,
}

struct Walk<'a>(&'a [u8]);

/// Gives the SRID, or says what is wrong.
pub(super) fn validate(bytes: &[u8]) -> Result<Option<u32>, String> {
    let mut walk = Walk(bytes);
    let header = walk.header()?;
    walk.body(header, 0)?;
    match walk.0.len() {
        0 => Ok(header.srid),
        extra => Err(format!("{extra} bytes follow its end")),
    }
}

impl Walk<'_> {
    fn take<const N: usize>(&mut self) -> Result<[u8; N], String> {
        let (first, rest) = self.0.split_first_chunk().ok_or("it ends too soon")?;
        self.0 = rest;
        Ok(*first)
    }

    fn number(&mut self, little_endian: bool) -> Result<u32, String> {
        self.take().map(if little_endian {
            u32::from_le_bytes
        } else {
            u32::from_be_bytes
        })
    }

    fn header(&mut self) -> Result<Header, String> {
        let little_endian = match self.take()? {
            [order @ (0 | 1)] => order == 1,
            [order] => return Err(format!("its byte order is {order}, not 0 or 1")),
        };
        let code = self.number(little_endian)?;
        let plain = code & !(HAS_Z | HAS_M | HAS_SRID);
        let flags = code & (HAS_Z | HAS_M);
        let extra = match (plain / 1000, plain % 1000, code == plain) {
            (0, 1..=7, _) => flags.count_ones(),
            (1 | 2, 1..=7, true) => 1,
            (3, 1..=7, true) => 2,
            _ => {
                return Err(format!(
                    "its type code {code:#x} is not a point, line, polygon or a collection of them"
                ));
            }
        };
        let srid = if code & HAS_SRID == 0 {
            None
        } else {
            Some(self.number(little_endian)?)
        };
        Ok(Header {
            little_endian,
            kind: plain % 1000,
            ordinates: 2 + extra as usize,
            srid,
        })
    }

    /// A count of things that each take at least `size` bytes.
    fn count(&mut self, header: Header, what: &str, size: usize) -> Result<usize, String> {
        let count = self.number(header.little_endian)? as usize;
        let room = self.0.len() / size;
        if count <= room {
            Ok(count)
        } else {
            Err(format!("it claims {count} {what} but has room for {room}"))
        }
    }

    fn points(&mut self, header: Header, count: usize) -> Result<(), String> {
        let (points, rest) = self
            .0
            .split_at_checked(count * header.ordinates * 8)
            .ok_or("it ends too soon")?;
        self.0 = rest;
        let value = |bytes: &[u8; 8]| {
            if header.little_endian {
                f64::from_le_bytes(*bytes)
            } else {
                f64::from_be_bytes(*bytes)
            }
        };
        let values = points.as_chunks().0;
        let finite = values
            .chunks_exact(header.ordinates)
            .all(|point| value(&point[0]).is_finite() && value(&point[1]).is_finite());
        let empty_point = || header.kind == 1 && values.iter().all(|bytes| value(bytes).is_nan());
        if finite || empty_point() {
            Ok(())
        } else {
            Err("it has a coordinate that is not a finite number".into())
        }
    }

    fn line(&mut self, header: Header) -> Result<(), String> {
        self.count(header, "points", header.ordinates * 8)
            .and_then(|count| self.points(header, count))
    }

    fn body(&mut self, header: Header, depth: usize) -> Result<(), String> {
        match header.kind {
            1 => self.points(header, 1),
            2 => self.line(header),
            3 => (0..self.count(header, "rings", 4)?).try_for_each(|_| self.line(header)),
            _ if depth == MAX_DEPTH => Err(format!(
                "its collections nest deeper than the limit of {MAX_DEPTH}"
            )),
            _ => (0..self.count(header, "parts", 9)?).try_for_each(|_| {
                let part = self.header()?;
                if header.kind != 7
                    && part
                        != (Header {
                            kind: header.kind - 3,
                            srid: part.srid.filter(|_| header.kind != 4),
                            ..header
                        })
                {
                    return Err(
                        "a part differs from the whole in type, dimensions or byte order".into(),
                    );
                }
                self.body(part, depth + 1)
            }),
        }
    }
}
