//! Spans, timestamps and errors, as a program passes them around.

use std::{error::Error as _, io};

use tejo::{Error, ErrorKind, prelude::*};

use crate::support::*;

#[test]
fn a_span_dereferences_to_its_duration() {
    let span = Span::secs(90);
    let window: tejo::window::Window = Tumbling::of(*span).into();
    assert_eq!(window.to_string(), "tumbling 90s");
    assert_eq!(span.as_millis(), 90_000);
}

/// These lines stop compiling if a parameter becomes generic, or if `+` or `-` gains a second type
/// on its right. The list of promised signatures would not notice the latter.
#[test]
fn the_type_of_a_duration_is_still_inferred() {
    let span = Span::secs(1);
    let time = Timestamp::from_millis(5000);
    assert_eq!((time + span.into()).millis(), 6000);
    assert_eq!((time - span.into()).millis(), 4000);
    assert_eq!((time - Default::default()).millis(), 5000);

    let window = Tumbling::of(span.into()).offset(Default::default());
    let window = tejo::window::Window::from(window);
    assert_eq!(window.to_string(), "tumbling 1s");
}

#[test]
fn the_time_between_two_instants_never_overflows() {
    let at = Timestamp::from_millis;
    assert_eq!(at(7).duration_since(at(-3)), ms(10));
    assert_eq!(at(-3).duration_since(at(7)), Duration::ZERO);
    assert_eq!(at(-3).millis_since(at(7)), -10);

    let longest = Duration::from_millis(u64::MAX);
    assert_eq!(at(i64::MAX).duration_since(at(i64::MIN)), longest);
    assert_eq!(at(i64::MIN).millis_since(at(1)), i64::MIN);
}

fn read_number(json: impl io::Read) -> tejo::Result<u32> {
    Ok(serde_json::from_reader(json)?)
}

#[test]
fn wrong_json_is_a_permanent_error_with_a_source() {
    let error = read_number(&b"\n seven"[..]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Permanent);
    assert_says(&error, &["line 2"]);
    let source = error.source().unwrap().downcast_ref::<serde_json::Error>();
    assert_eq!(source.unwrap().line(), 2);
}

#[test]
fn a_connection_that_breaks_under_a_json_reader_is_retryable() {
    struct Reset;
    impl io::Read for Reset {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::ErrorKind::ConnectionReset.into())
        }
    }

    let error = read_number(Reset).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Retryable);
    assert!(error.source().unwrap().is::<io::Error>());
}

#[test]
fn a_bad_value_is_permanent_and_stays_one_in_another_place() {
    let error = Error::bad_value("no number").at("row 7");
    assert_eq!(error.kind(), ErrorKind::Permanent);
    assert!(error.is_bad_value());
    assert!(!Error::permanent("no number").is_bad_value());
}
