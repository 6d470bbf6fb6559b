//! The brain-wide limit on bees, which `swarm.bees` sets.

use std::collections::BTreeMap;

use tokio::sync::watch;

/// The places in which bees run. A free one goes to the waiting mission that has the fewest.
#[derive(Clone, Default)]
pub struct Places(watch::Sender<Queue>);

#[derive(Default)]
struct Queue {
    /// As the latest to ask had it configured.
    limit: usize,
    tickets: u64,
    /// Each ticket's mission.
    waiting: BTreeMap<u64, String>,
    held: BTreeMap<String, usize>,
}

/// A place, or a turn in the queue for one. Dropping it gives that up.
pub struct Place {
    places: Places,
    ticket: u64,
    mission: String,
}

impl Queue {
    fn grant(&mut self) {
        while self.held.values().sum::<usize>() < self.limit {
            let neediest = self.waiting.iter().min_by_key(|(_, mission)| self.held.get(*mission));
            let Some(mission) = neediest.map(|(ticket, _)| *ticket).and_then(|it| self.waiting.remove(&it))
            else {
                return;
            };
            *self.held.entry(mission).or_default() += 1;
        }
    }
}

impl Places {
    /// How many are held, and how many are waited for.
    pub fn census(&self) -> (usize, usize) {
        let queue = self.0.borrow();
        (queue.held.values().sum(), queue.waiting.len())
    }

    pub fn ask(&self, mission: &str, limit: usize) -> Place {
        let mut ticket = 0;
        self.0.send_modify(|queue| {
            ticket = queue.tickets;
            queue.tickets += 1;
            queue.limit = limit;
            queue.waiting.insert(ticket, mission.to_owned());
            queue.grant();
        });
        Place { places: self.clone(), ticket, mission: mission.to_owned() }
    }
}

impl Place {
    pub(crate) fn is_granted(&self) -> bool {
        !self.places.0.borrow().waiting.contains_key(&self.ticket)
    }

    pub async fn granted(&self) {
        // The sender lives in `self`, so waiting can't fail.
        let _ = self.places.0.subscribe().wait_for(|queue| !queue.waiting.contains_key(&self.ticket)).await;
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.places.0.send_modify(|queue| {
            if queue.waiting.remove(&self.ticket).is_none() {
                queue.held.entry(self.mission.clone()).and_modify(|count| *count -= 1);
                queue.held.retain(|_, count| *count > 0);
                queue.grant();
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_free_place_goes_to_the_mission_with_the_fewest_however_long_another_has_waited() {
        let places = Places::default();
        let mut greedy: Vec<Place> = (0..6).map(|_| places.ask("greedy", 3)).collect();
        let modest = [(); 3].map(|()| places.ask("modest", 3));
        let granted = |all: &[Place]| all.iter().filter(|place| place.is_granted()).count();
        assert_eq!((granted(&greedy), granted(&modest)), (3, 0));
        greedy.remove(0);
        assert_eq!((granted(&greedy), granted(&modest)), (2, 1));
        greedy.pop();
        assert_eq!((granted(&greedy), granted(&modest)), (2, 1));
        greedy.clear();
        assert_eq!(granted(&modest), 3);
    }
}
