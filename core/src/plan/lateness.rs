//! How a plan keeps allowed lateness to the windows that asked for it.
//!
//! A stream may lead both to a window that allows lateness and to steps that do not. Its assigner
//! then lets in what the most lenient of them takes, holds the watermark back by as much, and gives
//! each record a *grade* that says how late it is. Where the stream divides, the edge to a stricter
//! step drops the records of higher grades, and moves the watermark forward again.
//!
//! With a maximum delay of 1 s and a window that allows 5 s, a record that is 3 s behind has
//! grade 1, and reaches that window. The edge to any other step takes only grade 0, and adds 5 s to
//! each watermark.

/// One of the allowed latenesses of a pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LatenessGrade {
    /// The rank among those of the whole pipeline. No lateness has rank 0.
    pub(crate) number: u8,
    /// The allowed lateness, in milliseconds.
    pub(crate) allowed: i64,
}

/// What an edge does if its receiver allows less lateness than its sender carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LatenessFilter {
    /// The highest grade of the records that pass.
    pub(crate) max_grade: u8,
    /// The milliseconds that are added to each watermark.
    pub(crate) watermark_lead: i64,
}
