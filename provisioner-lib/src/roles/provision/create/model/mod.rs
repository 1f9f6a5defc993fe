//! Runs the real `decide`, `advance` and gate through every order of up to [`FAULTS`] faults.
//!
//! One claim lives in a small [`world`]. [`leader`] stands for the driver, and [`backend`] for
//! EBS, FSx and a third party's. The model takes two things for granted: that the last check
//! before a deletion and the deletion are one step, and that a description may miss a volume but
//! does not call one unfinished that was in use before this leader began.

mod backend;
mod leader;
mod world;

use std::collections::HashSet;

use parking_lot::Mutex;
use stateright::{Checker, HasDiscoveries, Model, Property};

use crate::runtime::gate::{Condition, Ground, WAIVED};
use world::{Event, World, Wrong};

const FAULTS: u8 = 3;
/// Far more steps than any state needs to come to rest.
const PATIENCE: usize = 200;
const PROMISES: &str = "the promises hold";

#[derive(Default)]
struct Exploration {
    waived: Option<Condition>,
    /// States from which all ends well once faults stop.
    ends_well: Mutex<HashSet<World>>,
}

impl Exploration {
    /// What is wrong now, or will be in the end if no more faults come.
    fn wrong(&self, world: &World) -> Option<Wrong> {
        // Without a condition, only what the gate is there to prevent counts.
        if world.wrong.is_some() || self.waived.is_some() {
            return world.wrong;
        }
        let (mut world, mut path) = (world.calmed(), Vec::new());
        let mut ends_well = self.ends_well.lock();
        while !ends_well.contains(&world) {
            path.push(world);
            match world.next_in_turn() {
                Some(next) if next.wrong.is_some() => return next.wrong,
                Some(_) if path.len() > PATIENCE => return Some(Wrong::NeverComesToRest),
                Some(next) => world = next,
                None if world.wrong_at_rest().is_some() => return world.wrong_at_rest(),
                None => break,
            }
        }
        ends_well.extend(path);
        None
    }

    /// Returns the number of states, and the shortest story that breaks a promise.
    fn run(self) -> (usize, Option<String>) {
        let checker = self.checker().finish_when(HasDiscoveries::AnyFailures).spawn_bfs().join();
        let story = checker.discovery(PROMISES).map(|path| {
            let wrong = checker.model().wrong(path.last_state());
            let steps = path.into_vec();
            let told = steps.iter().filter_map(|(world, event)| Some(world.tell((*event)?)));
            let told: Vec<_> = told.collect();
            format!("{:?}\n  {}\n  => {wrong:?}", steps[0].0.rules, told.join("\n  "))
        });
        (checker.unique_state_count(), story)
    }
}

impl Model for Exploration {
    type State = World;
    type Action = Event;

    fn init_states(&self) -> Vec<World> {
        // A gated backend leaves everything to the gate, so it is enough to show a condition's worth.
        let kinds = if self.waived.is_some() { &[true][..] } else { &[true, false] };
        let worlds =
            |is_gated: &bool| [true, false].map(|deletes| World::new(deletes, *is_gated, FAULTS));
        kinds.iter().flat_map(worlds).collect()
    }

    fn actions(&self, world: &World, events: &mut Vec<Event>) {
        // The checker has a thread of its own.
        WAIVED.set(self.waived);
        world.possible(events);
    }

    fn next_state(&self, world: &World, event: Event) -> Option<World> {
        WAIVED.set(self.waived);
        world.after(event)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![Property::always(PROMISES, |model: &Self, world| model.wrong(world).is_none())]
    }
}

#[test]
fn no_order_of_faults_breaks_a_promise() {
    let (states, story) = Exploration::default().run();
    // Past the test harness, so that a run that passes shows it too.
    let report = format!("the model has {states} states with up to {FAULTS} faults\n");
    std::io::Write::write_all(&mut std::io::stderr(), report.as_bytes()).unwrap();
    assert!(story.is_none(), "{}", story.unwrap_or_default());
}

#[test]
fn without_any_one_condition_of_the_gate_a_promise_breaks() {
    let conditions = Ground::ALL.iter().flat_map(|ground| ground.conditions());
    for condition in conditions.collect::<HashSet<_>>() {
        let (_, story) = Exploration { waived: Some(*condition), ..Exploration::default() }.run();
        let story = story.unwrap_or_else(|| panic!("nothing depends on {condition:?}"));
        println!("Without {condition:?}, under {story}\n");
    }
}
