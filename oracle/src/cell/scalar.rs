//! One plain value as JSON. An integer past 64 bits, or a decimal that a double would round, is text with
//! all its digits. Any other integer is a number, even one that a reader of doubles would round.

use duckdb::arrow::array::{Array, AsArray};
use duckdb::arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Field, Float64Type, Int8Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, Time64MicrosecondType, Time64NanosecondType, TimeUnit,
    TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType, TimestampSecondType,
};
use duckdb::arrow::util::display::array_value_to_string;
use jiff::{Span, civil};
use serde_json::{Number, Value};

use super::Unfit;

const NANOSECONDS_IN_A_DAY: i128 = 86_400_000_000_000;
/// After which the calendar repeats.
const DAYS_IN_400_YEARS: i128 = 146_097;

pub fn json(field: &Field, array: &dyn Array, at: usize) -> Result<Value, Unfit> {
    let unwritable =
        || Unfit::Unwritable(format!("a value in \"{}\" that has no form in JSON", field.name()));
    match duckdb_type(field) {
        Some(name) => extended(&name, array, at),
        None => plain(array, at),
    }
    .ok_or_else(unwritable)
}

/// The name of a type that Arrow lacks, and carries in one of its own.
fn duckdb_type(field: &Field) -> Option<String> {
    match field.extension_type_name()? {
        "arrow.opaque" => {
            let details: Value = serde_json::from_str(field.extension_type_metadata()?).ok()?;
            details["type_name"].as_str().map(str::to_owned)
        }
        name => Some(name.to_owned()),
    }
}

fn plain(array: &dyn Array, at: usize) -> Option<Value> {
    let text = || array_value_to_string(array, at).ok();
    Some(match array.data_type() {
        DataType::Null => Value::Null,
        DataType::Boolean => array.as_boolean().value(at).into(),
        DataType::Utf8 => array.as_string::<i32>().value(at).into(),
        DataType::Float64 => float(array.as_primitive::<Float64Type>().value(at)),
        // By way of its digits, or 0.1 would become 0.10000000149.
        DataType::Float32 => float(text()?.parse().ok()?),
        DataType::Decimal128(..) => exact(array.as_primitive::<Decimal128Type>().value_as_string(at)),
        kind if kind.is_integer() => exact(text()?),
        DataType::Date32 => date(array.as_primitive::<Date32Type>().value(at))?.into(),
        DataType::Timestamp(unit, _) => time(*unit, array, at)?.into(),
        DataType::Time64(TimeUnit::Microsecond) => {
            clock(array.as_primitive::<Time64MicrosecondType>().value(at).unsigned_abs() * 1000).into()
        }
        DataType::Time64(TimeUnit::Nanosecond) => {
            clock(array.as_primitive::<Time64NanosecondType>().value(at).unsigned_abs()).into()
        }
        DataType::Interval(_) => {
            interval(array.as_primitive_opt::<IntervalMonthDayNanoType>()?.value(at)).into()
        }
        // A BLOB, in hex.
        _ => text()?.into(),
    })
}

fn extended(name: &str, array: &dyn Array, at: usize) -> Option<Value> {
    let fixed = || array.as_fixed_size_binary_opt().map(|it| it.value(at));
    let bytes = || array.as_binary_opt::<i32>().map(|it| it.value(at));
    Some(match name {
        "arrow.bool8" => (array.as_primitive_opt::<Int8Type>()?.value(at) != 0).into(),
        "hugeint" => exact(i128::from_le_bytes(fixed()?.try_into().ok()?).to_string()),
        "uhugeint" => exact(u128::from_le_bytes(fixed()?.try_into().ok()?).to_string()),
        "bignum" => exact(bignum(bytes()?)?),
        "arrow.uuid" => {
            let hex = array_value_to_string(array, at).ok()?;
            let parts = [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| hex.get(part).unwrap_or_default());
            parts.join("-").into()
        }
        "bit" => {
            let (padding, bits) = bytes()?.split_first()?;
            bits.iter()
                .map(|byte| format!("{byte:08b}"))
                .collect::<String>()
                .get(usize::from(*padding)..)?
                .into()
        }
        "time_tz" => zoned_clock(u64::from_le_bytes(fixed()?.try_into().ok()?)).into(),
        _ => plain(array, at)?,
    })
}

fn float(value: f64) -> Value {
    Number::from_f64(value).map_or_else(|| value.to_string().into(), Value::Number)
}

fn exact(digits: String) -> Value {
    let number = if digits.contains('.') {
        let shortest = digits.trim_end_matches('0').trim_end_matches('.');
        digits.parse::<f64>().ok().filter(|it| it.to_string() == shortest).and_then(Number::from_f64)
    } else {
        digits.parse().ok().and_then(Number::from_i128)
    };
    number.map_or(Value::String(digits), Value::Number)
}

/// Three bytes whose first bit is the sign, then the magnitude, with every bit flipped if it is negative.
fn bignum(bytes: &[u8]) -> Option<String> {
    let (sign, flip) = if bytes.first()? & 0x80 == 0 { ("-", 0xff) } else { ("", 0) };
    let magnitude: Vec<u8> = bytes.get(3..)?.iter().map(|byte| byte ^ flip).collect();
    Some(format!("{sign}{}", num_bigint::BigUint::from_bytes_be(&magnitude)))
}

fn date(days: i32) -> Option<String> {
    if days.unsigned_abs() >= i32::MAX.unsigned_abs() {
        return Some(infinity(days < 0));
    }
    day(days.into())
}

fn time(unit: TimeUnit, array: &dyn Array, at: usize) -> Option<String> {
    let (count, nanoseconds) = match unit {
        TimeUnit::Second => (array.as_primitive::<TimestampSecondType>().value(at), 1_000_000_000),
        TimeUnit::Millisecond => (array.as_primitive::<TimestampMillisecondType>().value(at), 1_000_000),
        TimeUnit::Microsecond => (array.as_primitive::<TimestampMicrosecondType>().value(at), 1_000),
        TimeUnit::Nanosecond => (array.as_primitive::<TimestampNanosecondType>().value(at), 1),
    };
    if count.unsigned_abs() >= i64::MAX.unsigned_abs() {
        return Some(infinity(count < 0));
    }
    let nanoseconds = i128::from(count) * nanoseconds;
    let of_day = nanoseconds.rem_euclid(NANOSECONDS_IN_A_DAY).try_into().ok()?;
    Some(format!("{}T{}Z", day(nanoseconds.div_euclid(NANOSECONDS_IN_A_DAY))?, clock(of_day)))
}

/// Counted from 1970. DuckDB's years run far past jiff's, and those take a sign, as in ISO 8601.
fn day(days: i128) -> Option<String> {
    let within = i32::try_from(days.rem_euclid(DAYS_IN_400_YEARS)).ok()?;
    let date = civil::date(1970, 1, 1).checked_add(Span::new().days(within)).ok()?;
    let year = i128::from(date.year()) + 400 * days.div_euclid(DAYS_IN_400_YEARS);
    let year = if (0..=9999).contains(&year) { format!("{year:04}") } else { format!("{year:+07}") };
    Some(format!("{year}-{:02}-{:02}", date.month(), date.day()))
}

fn infinity(is_negative: bool) -> String {
    if is_negative { "-infinity" } else { "infinity" }.into()
}

/// As DuckDB reads it: `2 months 1 day 03:04:05.6`.
fn interval(IntervalMonthDayNano { months, days, nanoseconds }: IntervalMonthDayNano) -> String {
    let counted = [(months, "month"), (days, "day")].into_iter().filter(|(count, _)| *count != 0);
    let mut parts: Vec<String> = counted
        .map(|(count, unit)| format!("{count} {unit}{}", if count.unsigned_abs() == 1 { "" } else { "s" }))
        .collect();
    if nanoseconds != 0 || parts.is_empty() {
        let sign = if nanoseconds < 0 { "-" } else { "" };
        parts.push(format!("{sign}{}", clock(nanoseconds.unsigned_abs())));
    }
    parts.join(" ")
}

/// Forty bits of microseconds, then 24 of the offset's seconds, counted down from the greatest offset.
fn zoned_clock(bits: u64) -> String {
    const MAX_OFFSET: u64 = 16 * 60 * 60 - 1;
    let offset = bits & 0xff_ffff;
    let sign = if offset > MAX_OFFSET { '-' } else { '+' };
    let minutes = offset.abs_diff(MAX_OFFSET) / 60;
    format!("{}{sign}{:02}:{:02}", clock((bits >> 24) * 1000), minutes / 60, minutes % 60)
}

fn clock(nanoseconds: u64) -> String {
    let seconds = nanoseconds / 1_000_000_000;
    let fraction = format!(".{:09}", nanoseconds % 1_000_000_000);
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    format!("{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
