//! How long a keystroke takes to come back through `skep session`.

use std::path::Path;
use std::time::{Duration, Instant};

use skep_tests::World;
use skep_tests::terminal::Terminal;

use crate::figure::{Figure, machine};

const TARGET_MS: f64 = 10.0;
/// Every process on the way has gone to sleep by then, as it has between a person's keys.
const PAUSE: Duration = Duration::from_millis(10);
/// The program echoes each key itself, as an agent's interface does.
const ECHO: &str = "stty raw -echo; echo READY; exec cat";

pub fn measure(skep: &Path, keys: u64) -> Vec<Figure> {
    println!("{keys} keystrokes; {}", machine());
    let world = World::new();
    let mut terminal = Terminal::run(&world, skep, &["session", "--", "sh", "-c", ECHO]);
    terminal.expect("READY");
    let time = |(key, _): (char, u64)| {
        std::thread::sleep(PAUSE);
        let key = key.to_string();
        let began = Instant::now();
        terminal.press(&key).expect(&key);
        began.elapsed().as_secs_f64() * 1000.0
    };
    let times = ('a'..='z').cycle().zip(0..keys).map(time).collect();
    terminal.press("\x1d\x1d\x1d").finish().exits(0);
    Figure::spread("a keystroke's echo", times, Some(TARGET_MS)).into()
}
