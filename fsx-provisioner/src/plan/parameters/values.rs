//! The forms that a parameter's value can have.

use provisioner_lib::parameters::Mistake;

/// A boolean as Go spells it.
pub fn flag(text: &str) -> Result<bool, Mistake> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "t" | "true" => Ok(true),
        "0" | "f" | "false" => Ok(false),
        _ => Err(format!("{text:?} is neither true nor false").into()),
    }
}

/// In any letter case.
pub fn one_of(choices: &[&'static str]) -> impl Fn(&str) -> Result<&'static str, Mistake> {
    move |text| {
        let choice = choices.iter().find(|choice| choice.eq_ignore_ascii_case(text));
        Ok(*choice.ok_or_else(|| format!("{text:?} is not one of {}", choices.join(", ")))?)
    }
}

pub fn s3_path(path: &str) -> Result<String, Mistake> {
    match path.split_once("://") {
        Some((scheme, rest))
            if scheme.eq_ignore_ascii_case("s3") && !rest.is_empty() && !rest.starts_with('/') =>
        {
            Ok(format!("s3://{rest}"))
        }
        _ => Err(format!("{path:?} is not of the form s3://bucket or s3://bucket/prefix").into()),
    }
}

pub fn time_of_week(text: &str) -> Result<String, Mistake> {
    match text.split_once(':') {
        Some((day, time)) if matches!(day.as_bytes(), [b'1'..=b'7']) && is_time_of_day(time) => {
            Ok(text.into())
        }
        _ => Err(format!("{text:?} is not of the form d:HH:MM, where d is 1 (Monday) to 7").into()),
    }
}

pub fn is_time_of_day(time: &str) -> bool {
    let is_below = |part: &str, limit| {
        part.len() == 2 && part.bytes().all(|digit| digit.is_ascii_digit()) && part < limit
    };
    time.split_once(':')
        .is_some_and(|(hour, minute)| is_below(hour, "24") && is_below(minute, "60"))
}
