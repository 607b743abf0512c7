//! Members who meet at a double barrier.

use zookernel::sim::Sim;
use zookernel::{Result, Session, SessionId, ZnodePath};

use super::{Form, Shared, must_reach, work};

pub(crate) const PATH: &str = "/meeting";

/// An entry from any recipe.
pub(crate) struct Entry {
    /// `None` from a barrier that serves once.
    pub(crate) round: Option<u64>,
    pub(crate) leave: Box<dyn FnOnce() -> Result<()>>,
}

#[derive(Default)]
struct Minutes {
    /// For each member, how often it has been through.
    passes: Vec<usize>,
    /// For each member, the most that have been present at once since it last began to wait.
    crowds: Vec<usize>,
    largest_crowd: usize,
    /// Each entry's round and session, and whether it has begun to leave.
    entries: Vec<(u64, SessionId, bool)>,
}

/// `members` go through a barrier of `size` until each has done so `passes` times. Nobody enters unless that many
/// were there, a round has no more than that, and nobody finishes leaving while one of its round is still inside.
pub(crate) fn run(
    sim: Sim,
    (members, size, passes): (usize, usize, usize),
    enter: impl Fn(&Session, usize, Form) -> Result<Option<Entry>> + Copy + 'static,
) -> Result<()> {
    let minutes = Shared::new(Minutes { passes: vec![0; members], crowds: vec![0; members], ..<_>::default() }.into());
    let present = move || {
        let owner = move |name: String| sim.tree().exists(&ZnodePath::join(PATH, &name))?.ephemeral_owner;
        sim.tree().children(PATH).into_iter().filter_map(owner)
    };
    let (kept, counted_at) = (minutes.clone(), std::cell::Cell::new(0));
    sim.invariant("the crowd is counted", move |tree| {
        let changed_at = tree.exists(PATH).map_or(0, |stat| stat.pzxid);
        if counted_at.replace(changed_at) != changed_at {
            let (Minutes { crowds, largest_crowd, .. }, crowd) = (&mut *kept.borrow_mut(), present().count());
            crowds.iter_mut().chain([largest_crowd]).for_each(|most| *most = crowd.max(*most));
        }
    });
    let is_done = move |minutes: &Shared<Minutes>| minutes.borrow().passes.iter().all(|&count| count >= passes);
    for (member, name) in ["a", "b", "c", "d", "e", "f", "g", "h"].into_iter().take(members).enumerate() {
        let minutes = minutes.clone();
        sim.process(name).daemon().keep_session().spawn(move |session| {
            let mut form = Form::draw(sim);
            while !is_done(&minutes) {
                minutes.borrow_mut().crowds[member] = 0;
                let Some(Entry { round, leave }) = enter(&session, size, std::mem::replace(&mut form, Form::Blocking))?
                else {
                    continue;
                };
                let entry = minutes.borrow_mut().admit(member, round, session.id(), size);
                work(sim, &session);
                minutes.borrow_mut().entries[entry].2 = true;
                leave()?;
                let stays = |&(of, id, is_leaving): &(u64, SessionId, bool)| {
                    Some(of) == round && !is_leaving && present().any(|owner| owner == id)
                };
                assert!(!minutes.borrow().entries.iter().any(stays), "{name} left while another was inside");
                minutes.borrow_mut().passes[member] += 1;
                // Those who are ahead make way, and do not spin while another is held up.
                let lead = minutes.borrow().passes[member].saturating_sub(passes).min(20);
                session.sleep(super::MS * ((1 << lead) - 1));
            }
            Ok(())
        });
    }
    must_reach(sim, "every member has been through", move || is_done(&minutes));
    sim.run()
}

impl Minutes {
    fn admit(&mut self, member: usize, round: Option<u64>, session: SessionId, size: usize) -> usize {
        let crowd = if round.is_some() { self.crowds[member] } else { self.largest_crowd };
        assert!(crowd >= size, "a member entered although only {crowd} of {size} had come");
        self.entries.push((round.unwrap_or_default(), session, false));
        assert!(self.entries.iter().filter(|entry| Some(entry.0) == round).count() <= size, "a round is too large");
        self.entries.len() - 1
    }
}
