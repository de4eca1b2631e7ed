//! The remedies of `top_n`, of windows' aggregations, and of cloned keyed streams.

use tejo::{Result, prelude::*, testkit::TestKit, window::WindowedStream};

use super::{Case, Scenario};

/// Sends numbers into windows of three, on top of the scenario's saved state, and then stops.
fn resume<V: tejo::Data>(
    scenario: &Scenario,
    numbers: &[u32],
    aggregate: impl Fn(WindowedStream<(), u32>) -> Stream<Windowed<(), V>>,
) -> Result<Vec<V>> {
    let pipeline = Pipeline::new("case").state_dir(scenario.path("state"));
    let test = TestKit::new(pipeline);
    let (input, stream) = test.input::<u32>("in");
    let results = aggregate(stream.window(Count::tumbling(3)));
    let out = test.output("out", results.map(|window| window.value));
    for number in numbers {
        input.send(*number);
    }
    test.stop().map(|_| out.take())
}

pub const CASES: &[Case] = &[
    ("keyed steps: the top 0", |scenario| {
        scenario.graph("give an `n` of 1 or more", |_, numbers, is_right| {
            numbers
                .key_by(|number| *number)
                .top_n("top", usize::from(is_right), |number| *number)
                .flat_map(|(_, top)| top)
        });
    }),
    ("keyed steps: a connected pair is cloned", |scenario| {
        let says = "clone each of them before `connect`";
        scenario.graph(says, |_, numbers, is_right| {
            let left = numbers.key_by(|number| *number);
            let right = left.clone();
            let (one, other) = if is_right {
                (left.clone().connect(right.clone()), left.connect(right))
            } else {
                let both = left.connect(right);
                (both.clone(), both)
            };
            one.count("one").discard("unused");
            let counts = other.count("other");
            counts.filter_map(|(number, count)| (count == 2).then_some(number))
        });
    }),
    ("keyed steps: the n of a top has changed", |scenario| {
        let top = |n, numbers| resume(scenario, numbers, |all| all.top_n("top", n, |n| *n));
        top(2, &[5, 7]).unwrap();
        let says = ["number of top records", "change it back"];
        scenario.advised(top(3, &[]).unwrap_err(), &says);
        scenario.exact(top(2, &[6]), Ok(vec![vec![7, 6]]));
    }),
    ("keyed steps: a sum has become a maximum", |scenario| {
        let sum = |numbers| resume(scenario, numbers, |all| all.sum("result", |n| *n));
        sum(&[5, 7]).unwrap();
        let max = resume(scenario, &[], |all| all.max("result", |n| *n));
        scenario.advised(max.unwrap_err(), &["`window_sum`", "change it back"]);
        scenario.exact(sum(&[6]), Ok(vec![18]));
    }),
];
