//! Where a provider's reply is cut into chunks never changes what is metered.

#![no_main]

use libfuzzer_sys::fuzz_target;
use skep_engine::model::meter::{Format, MAX_EVENT_BYTES, Meter, Reading};

const FORMATS: [Format; 4] = [Format::Messages, Format::Responses, Format::ChatCompletions, Format::Gemini];

/// The reading of a reply that is cut off after `chunks`, and of one that ends there.
fn read<'a>(format: Format, streamed: bool, chunks: impl Iterator<Item = &'a [u8]>) -> [Reading; 2] {
    let mut meter = Meter::new(format, streamed);
    for chunk in chunks {
        meter.push(chunk);
        meter.push(b"");
        assert!(meter.held_bytes() <= MAX_EVENT_BYTES);
    }
    let cut = meter.reading();
    meter.finish();
    [cut, meter.reading()]
}

fuzz_target!(|input: &[u8]| {
    let [mode, reply @ ..] = input else { return };
    let format = FORMATS[usize::from(mode & 3)];
    let streamed = mode & 4 == 0;
    let whole = read(format, streamed, [reply].into_iter());
    for size in [1, 2 + usize::from(mode >> 3)] {
        assert_eq!(read(format, streamed, reply.chunks(size)), whole, "in chunks of {size}");
    }
});
