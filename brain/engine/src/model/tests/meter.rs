//! The meter reads each wire format, in any chunks and in bounded memory.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::model::meter::{Format, MAX_EVENT_BYTES, Meter, Reading, Tokens};

/// Each stream reports 100 tokens in, 60 of them cached, and 7 out.
const STREAMS: [(Format, &[&str]); 4] = [
    (
        Format::Messages,
        &[
            r#"{"type":"message_start","message":{"usage":{"input_tokens":40,"cache_read_input_tokens":60,"output_tokens":1}}}"#,
            r#"{"type":"content_block_delta","delta":{"type":"text_delta","text":"Hello"}}"#,
            r#"{"type":"message_delta","usage":{"input_tokens":null,"output_tokens":7}}"#,
            r#"{"type":"message_stop"}"#,
        ],
    ),
    (
        Format::Responses,
        &[
            r#"{"type":"response.created","response":{"usage":null}}"#,
            r#"{"type":"response.output_text.delta","delta":"Hello"}"#,
            r#"{"type":"response.completed","response":{"usage":{"input_tokens":100,"input_tokens_details":{"cached_tokens":60},"output_tokens":7}}}"#,
        ],
    ),
    (
        Format::ChatCompletions,
        &[
            r#"{"choices":[{"delta":{"role":"assistant","content":"Hello"}}],"usage":null}"#,
            r#"{"choices":[{"delta":{},"finish_reason":"stop"}]}"#,
            r#"{"choices":[],"usage":{"prompt_tokens":100,"prompt_tokens_details":{"cached_tokens":60},"completion_tokens":7}}"#,
            "[DONE]",
        ],
    ),
    (
        Format::Gemini,
        &[
            r#"{"candidates":[{"content":{"parts":[{"text":"Hello"}]}}],"usageMetadata":{"promptTokenCount":100}}"#,
            r#"{"candidates":[{"finishReason":"STOP"}],"usageMetadata":{"promptTokenCount":100,"cachedContentTokenCount":60,"candidatesTokenCount":2,"thoughtsTokenCount":5}}"#,
        ],
    ),
];

const WHOLE: Reading = Reading {
    tokens: Tokens { input: 100, cached: 60, cache_write: 0, long_cache_write: 0, output: 7 },
    exact: true,
    ended: true,
    output_seen: 2,
};

fn framed(events: &[&str], end: &str) -> String {
    let event = |data: &&str| {
        format!(": note{end}event: e{end}data: {}{end}{end}", data.replacen(',', &format!(",{end}data:"), 1))
    };
    events.iter().map(event).collect()
}

fn read(format: Format, streamed: bool, bytes: &[u8], chunk: usize) -> Reading {
    let mut meter = Meter::new(format, streamed);
    for chunk in bytes.chunks(chunk) {
        meter.push(chunk);
        assert!(meter.held_bytes() <= MAX_EVENT_BYTES);
    }
    meter.finish();
    meter.reading()
}

#[test]
fn every_format_is_read_whatever_the_line_ends_and_chunks() {
    for (format, events) in STREAMS {
        for (end, chunk) in ["\n", "\r\n", "\r"].into_iter().flat_map(|end| [1, 2, 7, 4096].map(|n| (end, n)))
        {
            assert_eq!(
                read(format, true, framed(events, end).as_bytes(), chunk),
                WHOLE,
                "{format:?} {end:?}"
            );
        }
    }
}

#[test]
fn a_stream_without_its_last_event_has_not_ended() {
    for (format, events) in STREAMS {
        let cut = framed(&events[..events.len() - 1], "\n");
        assert!(!read(format, true, cut.as_bytes(), 64).ended, "{format:?}");
        assert!(!read(format, true, framed(&events[..1], "\n").as_bytes(), 64).exact, "{format:?}");
    }
}

#[test]
fn an_unstreamed_reply_has_ended_only_if_it_is_whole() {
    let reply = format!("[{}]", STREAMS[3].1.join(",\n\n"));
    assert_eq!(read(Format::Gemini, false, reply.as_bytes(), 9), WHOLE);
    assert_eq!(read(Format::Gemini, false, &reply.as_bytes()[..reply.len() - 1], 9), Reading::default());
}

#[test]
fn an_oversized_event_is_skipped_and_the_rest_is_read() {
    let (format, events) = STREAMS[0];
    let stream = format!("data: {}\n\n{}", "x".repeat(MAX_EVENT_BYTES), framed(events, "\n"));
    let reading = read(format, true, stream.as_bytes(), 1 << 16);
    assert_eq!(reading, Reading { output_seen: MAX_EVENT_BYTES as u64 / 4 + 2, ..WHOLE });
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn chunking_never_changes_a_reading(
        which in 0..STREAMS.len(),
        noise in prop::collection::vec((any::<prop::sample::Index>(), "[\r\n:{}\"9]|data:"), 0..6),
        chunk in 1..40_usize,
    ) {
        let (format, events) = STREAMS[which];
        let mut stream = framed(events, "\r\n");
        for (at, text) in noise {
            stream.insert_str(at.index(stream.len()), &text);
        }
        let bytes = stream.as_bytes();
        prop_assert_eq!(read(format, true, bytes, chunk), read(format, true, bytes, bytes.len()));
    }
}
