//! The medians as an SVG of small bar charts, each on its own linear scale from zero.

use crate::{
    Contender, Results,
    Scenario::{self, *},
    results::{
        Measure::{self, *},
        median, rounded,
    },
};

const PANELS: [(Scenario, Measure); 14] = [
    (Burst, SecondsMade),
    (Burst, CpuSeconds),
    (Slow, SecondsMade),
    (Settled, PeakMib),
    (EbsBurst, Seconds),
    (EbsBurst, Throttled),
    (EbsRaised, Seconds),
    (EbsShared, RivalServed),
    (EbsPods, Seconds),
    (EbsPods, PeakMib),
    (EbsSnapshots, SecondsLate),
    (EbsSnapshots, Calls),
    (Fsx, Calls),
    (Fsx, IdleCalls),
];
const WIDTH: usize = 420;
const HEIGHT: usize = 120;
const LONGEST_BAR: f64 = 220.0;

pub fn draw(results: &Results) -> String {
    let panels =
        PANELS.into_iter().filter_map(|(scenario, measure)| panel(results, scenario, measure));
    let place = |(index, panel)| {
        let (x, y) = (index % 2 * WIDTH + 16, index / 2 * HEIGHT);
        format!("<g transform='translate({x} {y})'>\n{panel}</g>\n")
    };
    let panels: Vec<_> = panels.enumerate().map(place).collect();
    let (width, height) = (2 * WIDTH, panels.len().div_ceil(2) * HEIGHT + 8);
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
         font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{}</svg>\n",
        panels.concat()
    )
}

fn panel(results: &Results, scenario: Scenario, measure: Measure) -> Option<String> {
    let samples = results.samples(scenario, measure);
    let most = samples.values().map(|values| median(values)).reduce(f64::max)?;
    let better = if measure == RivalServed { "more" } else { "less" };
    let mut svg = format!(
        "<text y='22' font-weight='bold'>{}</text>\n\
         <text y='38' fill='#555'>{} ({better} is better)</text>\n",
        scenario.title(),
        measure.label()
    );
    for (row, (&contender, values)) in samples.iter().enumerate() {
        let value = median(values);
        let (top, length) = (48 + 21 * row, value / most.max(f64::MIN_POSITIVE) * LONGEST_BAR);
        let colour = if contender == Contender::Ours { "#c8501e" } else { "#8795a1" };
        svg += &format!(
            "<g transform='translate(120 {top})'><text x='-6' y='12' text-anchor='end'>{}</text>\
             <rect width='{length:.1}' height='16' fill='{colour}'/>\
             <text x='{:.1}' y='12'>{}</text></g>\n",
            contender.label(scenario.backend()),
            length + 5.0,
            rounded(value)
        );
    }
    Some(svg)
}
