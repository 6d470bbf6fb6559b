//! Sets of host rules, and what one set leaves of another.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::policy::Rule;
use super::target::Target;

/// The hosts that something may reach. It is stored as a sorted list of the rules' normal spellings.
pub type Rules = BTreeSet<Rule>;

/// What both `rules` and `ceiling` allow. A rule that is too wide is cut down to what the ceiling has of it.
pub fn within(rules: &Rules, ceiling: &Rules) -> Rules {
    if rules == ceiling {
        return rules.clone();
    }
    let mut allowed = Rules::new();
    for rule in rules {
        if rule.is_within(ceiling) {
            allowed.insert(rule.clone());
        } else {
            allowed.extend(ceiling.iter().filter_map(|other| rule.overlap(other)));
        }
    }
    allowed
}

/// The first of `rules` that reaches something which none in `ceiling` does.
pub fn first_beyond<'a>(rules: &'a Rules, ceiling: &Rules) -> Option<&'a Rule> {
    rules.iter().find(|rule| !rule.is_within(ceiling))
}

impl Rule {
    /// Whether `ceiling` allows everything that this rule does.
    pub fn is_within(&self, ceiling: &Rules) -> bool {
        let is_allowed =
            |port| ceiling.iter().any(|wider| wider.has_names_of(self) && wider.ports().contains(port));
        self.ports().iter().all(is_allowed)
    }

    /// Whether this rule names every host that `other` does, on whatever port.
    fn has_names_of(&self, other: &Self) -> bool {
        if other.wildcard && other.host == self.host {
            return self.wildcard;
        }
        let target = Target { host: other.host.clone(), port: self.ports()[0] };
        (self.wildcard || !other.wildcard) && self.covers(&target)
    }

    /// The rule for what both allow, if there is anything.
    fn overlap(&self, other: &Self) -> Option<Self> {
        let narrower = if other.has_names_of(self) {
            self
        } else if self.has_names_of(other) {
            other
        } else {
            return None;
        };
        let port = self.port.or(other.port);
        let is_shared = port.is_none_or(|port| self.ports().contains(&port) && other.ports().contains(&port));
        is_shared.then(|| Self { port, ..narrower.clone() })
    }
}

impl Ord for Rule {
    fn cmp(&self, other: &Self) -> Ordering {
        self.to_string().cmp(&other.to_string())
    }
}

impl PartialOrd for Rule {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Serialize for Rule {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Rule {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(from)?).ok_or_else(|| de::Error::custom("this is not a host rule"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::egress::target::Host;

    fn rules(words: &str) -> Rules {
        words.split_whitespace().map(|word| Rule::parse(word).unwrap()).collect()
    }

    #[test]
    fn a_wildcard_on_either_side_leaves_the_narrower_rule() {
        assert_eq!(within(&rules("a.x.test b.y.test"), &rules("*.x.test")), rules("a.x.test"));
        assert_eq!(within(&rules("*.x.test"), &rules("a.x.test:443 x.test")), rules("a.x.test:443"));
    }

    #[test]
    fn what_is_left_reaches_exactly_what_both_reach() {
        let names = ["x.test", "*.x.test", "a.x.test", "*.a.x.test", "b.a.x.test", "192.0.2.1"];
        let each = Vec::from_iter(
            names.iter().flat_map(|name| ["", ":443", ":22"].map(|port| format!("{name}{port}"))),
        );
        let hosts = ["x.test", "a.x.test", "c.x.test", "b.a.x.test", "c.a.x.test", "192.0.2.1"];
        let at = |host| [80, 443, 22].map(|port| Target { host: Host::parse(host).unwrap(), port });
        let targets = hosts.map(at).concat();
        for mine in each.iter().map(|rule| rules(rule)) {
            for ceiling in each.iter().map(|rule| rules(rule)) {
                let left = within(&mine, &ceiling);
                for target in &targets {
                    let reaches = |rules: &Rules| rules.iter().any(|rule| rule.covers(target));
                    assert_eq!(
                        reaches(&left),
                        reaches(&mine) && reaches(&ceiling),
                        "{mine:?} {ceiling:?} {target}"
                    );
                }
            }
        }
    }
}
