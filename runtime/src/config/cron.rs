use croner::parser::{CronParser, Seconds, Year};
use jiff::ZonedDateTime;

use super::FromSetting;

/// A schedule in Spring's form: six fields, seconds first, in the machine's time zone.
#[derive(Clone, Debug)]
pub(crate) struct Cron(Box<croner::Cron>, String);

impl Cron {
    pub(crate) fn after(&self, time: &ZonedDateTime) -> Option<ZonedDateTime> {
        self.0.find_next_occurrence(time, false).ok()
    }
}

impl std::fmt::Display for Cron {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.1)
    }
}

impl FromSetting for Cron {
    fn from_setting(text: &str) -> Result<Self, String> {
        let parser = CronParser::builder().seconds(Seconds::Required).year(Year::Disallowed);
        // In Spring, a day must fit both of its fields, and `0/5` counts from 0.
        let parsed = parser.dom_and_dow(true).sloppy_ranges(true).build().parse(text);
        let unfit = |why| format!("not a cron expression of six fields, seconds first: {why}");
        let cron = Self(parsed.map_err(unfit)?.into(), text.to_owned());
        cron.after(&ZonedDateTime::now())
            .map(|_| cron)
            .ok_or_else(|| "a time that never comes".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn springs_forms_give_springs_times() {
        let friday: ZonedDateTime = "2027-01-01T10:20:30.5[UTC]".parse().unwrap();
        for (text, next) in [
            ("*/20 * * * * *", "2027-01-01T10:20:40"),
            ("0 0/15 * * * ?", "2027-01-01T10:30:00"),
            ("0 0 9-17 * * mon-fri", "2027-01-01T11:00:00"),
            ("0 0 0 13 * FRI", "2027-08-13T00:00:00"),
            ("0 0 0 L * *", "2027-01-31T00:00:00"),
            ("0 0 0 ? * 0", "2027-01-03T00:00:00"),
            ("0 0 0 ? * MON#2", "2027-01-11T00:00:00"),
            ("@daily", "2027-01-02T00:00:00"),
        ] {
            let found = Cron::from_setting(text).unwrap().after(&friday).unwrap();
            assert_eq!(found.datetime().to_string(), next, "{text}");
        }
        assert!(Cron::from_setting("0 9 * * *").unwrap_err().contains("six fields"));
        assert!(Cron::from_setting("0 0 0 30 2 *").unwrap_err().contains("never"));
    }
}
