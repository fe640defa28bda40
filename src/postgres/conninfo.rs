//! Takes the password out of a connection string, since any user can read a process's arguments.

use crate::units::Parsed;
use percent_encoding::percent_decode_str;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conninfo {
    /// Safe to show and to pass as an argument.
    pub public: String,
    pub password: Option<String>,
}

/// libpq has no environment variable for these, so they cannot be passed safely.
const OTHER_SECRETS: [&str; 4] = ["sslpassword", "oauth_client_secret", "scram_client_key", "scram_server_key"];

impl Conninfo {
    /// Reads a database name, `key=value` pairs or a URI, as libpq does.
    pub fn parse(text: &str) -> Parsed<Self> {
        let text = text.trim();
        match text.split_once("://") {
            Some((scheme, rest)) if !scheme.contains(['=', ' ']) => Self::from_uri(&scheme.to_lowercase(), rest),
            _ if text.contains('=') => Self::from_pairs(text),
            _ => Ok(Self { public: text.into(), password: None }),
        }
    }

    /// Whether a parameter may stay in the string.
    fn keep(&mut self, key: &str, value: String) -> Parsed<bool> {
        let key = key.to_lowercase();
        if OTHER_SECRETS.contains(&key.as_str()) {
            return Err(format!("{key} would be visible to other users; put it in a service file"));
        }
        if key == "password" {
            self.password = Some(value);
        }
        Ok(key != "password")
    }

    fn from_uri(scheme: &str, rest: &str) -> Parsed<Self> {
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut conninfo = Self::default();
        let (user, rest) = match rest.split_once('@') {
            Some((login, after)) if !login.contains('/') => match login.split_once(':') {
                Some((user, password)) => {
                    conninfo.password = Some(decode(password));
                    (format!("{user}@"), after)
                }
                None => (format!("{login}@"), after),
            },
            _ => (String::new(), rest),
        };
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        // What follows a bare @ or / in a password would be taken for the host, and shown.
        if rest.contains('@') {
            return Err("the URI has a stray @; in a name or password, write @ as %40, / as %2F and ? as %3F".into());
        }
        let mut kept = Vec::new();
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            let (key, value) = parameter.split_once('=').unwrap_or((parameter, ""));
            if conninfo.keep(&decode(key), decode(value))? {
                kept.push(parameter);
            }
        }
        conninfo.public = format!("{scheme}://{user}{address}");
        if !kept.is_empty() {
            conninfo.public += &format!("?{}", kept.join("&"));
        }
        Ok(conninfo)
    }

    fn from_pairs(mut rest: &str) -> Parsed<Self> {
        let mut conninfo = Self::default();
        let mut kept = Vec::new();
        while !rest.is_empty() {
            let malformed = "expected key=value pairs; quote a value with spaces as 'a b'";
            let (key, after) =
                rest.split_once('=').filter(|(key, _)| !key.trim().contains(char::is_whitespace)).ok_or(malformed)?;
            let (value, after) = take_value(after.trim_start()).ok_or(malformed)?;
            if conninfo.keep(key.trim(), value)? {
                kept.push(rest[..rest.len() - after.len()].trim());
            }
            rest = after.trim_start();
        }
        conninfo.public = kept.join(" ");
        Ok(conninfo)
    }
}

/// The value at the start of `text`, and what follows it.
fn take_value(text: &str) -> Option<(String, &str)> {
    let quoted = text.starts_with('\'');
    let mut value = String::new();
    let mut chars = text[usize::from(quoted)..].chars();
    loop {
        match chars.next() {
            Some('\\') => {
                if let Some(escaped) = chars.next() {
                    value.push(escaped);
                }
            }
            Some('\'') if quoted => break,
            Some(space) if !quoted && space.is_ascii_whitespace() => break,
            Some(other) => value.push(other),
            None if quoted => return None,
            None => break,
        }
    }
    Some((value, chars.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn every_form_loses_its_password() {
        for (text, public, password) in [
            ("shop", "shop", None),
            ("host=/run dbname='a b'", "host=/run dbname='a b'", None),
            (r"user=u password = 'it\'s x' dbname=d", "user=u dbname=d", Some("it's x")),
            ("postgresql://u:p%40ss@h:5432/d?sslmode=require", "postgresql://u@h:5432/d?sslmode=require", Some("p@ss")),
            ("postgres:///d?password=x&host=/run", "postgres:///d?host=/run", Some("x")),
        ] {
            assert_eq!(
                Conninfo::parse(text),
                Ok(Conninfo { public: public.into(), password: password.map(Into::into) })
            );
        }
        assert!(Conninfo::parse("sslpassword=x").unwrap_err().contains("service file"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_part_of_a_password_stays(password in "ZZ[Z@/?:% ']{0,4}ZZ") {
            for text in [format!("postgresql://u:{password}@h/d"), format!("user=u password={password} dbname=d")] {
                let shown = Conninfo::parse(&text).map_or_else(|error| error, |conninfo| conninfo.public);
                prop_assert!(!shown.contains('Z'), "{} from {}", shown, text);
            }
        }
    }
}
