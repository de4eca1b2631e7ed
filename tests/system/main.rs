//! Tests of the whole system, through its public API and its program. They are one binary, to keep linking short.

mod actors;
mod apps;
mod async_steps;
mod bad_input;
mod changes;
mod command_line;
mod crashes;
mod event_time;
mod files;
mod flow;
mod geometry;
mod graphs;
mod joins;
mod journal;
mod keyed;
mod reference;
mod supervision;
mod support;
mod windows;
