//! The shipped handlers of earlier releases, and what has been corrected in each since.
//!
//! They are known by their digests: a name or a version could be that of anyone's own handler.

use writgate_core::digest::Digest;

/// A released build of a shipped handler. Its successor is the shipped handler of the same name.
#[derive(Debug)]
pub struct Superseded {
    pub name: &'static str,
    pub version: &'static str,
    sha256: &'static str,
    /// Every correction since this build, each a sentence for the operator.
    pub corrections: &'static [&'static str],
}

impl Superseded {
    pub fn of(digest: &Digest) -> Option<&'static Self> {
        let hex = digest.hex();
        RELEASED.iter().find(|each| each.sha256 == hex)
    }
}

const TARGETS: &str = "It names its targets first, so policy refuses before anything is read.";
const NOT_FOUND: &str = "A 404, which may be a proxy's, no longer makes a write `failed`.";
const DROPPED: &str = "A TXT value, or one of several values, is deleted only if the proposal \
    lists it in `replaces`, so a verification text no longer erases SPF.";
const CNAME: &str = "A CNAME beside another record is refused before a person is asked.";
const WILDCARD: &str = "A record that ends a wildcard's answers for a host says so, in its summary \
    and in the fact `lost_types`.";
const SPELLING: &str = "A text in zone-file syntax and a CNAME to a host of one label are refused, \
    not published as they are.";
const DIFFERENCE: &str = "The summary of a long text shows the part that changes.";
const GROUPS: &str = "The members of a group are read back and are targets, so rules, limits, \
    locks and `protected` cover them; a rule that permits only the group must permit them too.";
const MOVING: &str = "A cover whose position is still changing counts as moving, though it reports \
    no motion.";
const MISSING: &str = "A proxy's 404 is no longer taken for a missing entity.";

const RELEASED: [Superseded; 12] = [
    Superseded {
        name: "cloudflare-record",
        version: "1.0.0",
        sha256: "8c670bfeebcff018e711eef08a4868f5ccf95efdd3c42f1f681f8fdd209bf879",
        corrections: &[
            DROPPED,
            CNAME,
            "A record that would not be served, as below a delegation, is refused.",
            "A new address beside a proxied one is proxied, and `ttl` 1 keeps an automatic TTL.",
            "The summary says when a first address is not proxied.",
            WILDCARD,
            SPELLING,
            DIFFERENCE,
            TARGETS,
        ],
    },
    Superseded {
        name: "customer-update",
        version: "1.0.0",
        sha256: "8b00ed50ee9c5038b7bb3d9490df890dcb9d7b76617e8fdfe309f3cbc33303bc",
        corrections: &["A row that has gone since the write no longer makes it `failed`.", TARGETS],
    },
    Superseded {
        name: "hass-cover",
        version: "1.0.0",
        sha256: "ced162b8070650da67af3fcad14581b3933252b7e257669371f4c165b407eb05",
        corrections: &[
            "A cover whose state is only assumed, or that does not report its position, ends \
             `accepted`, not `executed`.",
            "A slow cover that does not report its motion is never `failed`, and has 90 s to arrive.",
            MOVING,
            GROUPS,
            MISSING,
            TARGETS,
        ],
    },
    Superseded {
        name: "hass-cover-stop",
        version: "1.0.0",
        sha256: "22d07c728f4830c76ba95536c183b388b2faa7682e228ab2936ef42355d8ffee",
        corrections: &[
            "The stop of a cover whose state is only assumed ends `accepted`, not `executed`.",
            "The members of a group are targets, so a stop supersedes their moves too, and each \
             must come to rest.",
            MOVING,
            MISSING,
            TARGETS,
        ],
    },
    Superseded {
        name: "hass-light",
        version: "1.0.0",
        sha256: "5d8a6ea451ef8835f8aa1be6edcd37d9f883e5b7c5a4eee1795df58753e78d79",
        corrections: &[
            "A light whose state is only assumed ends `accepted`, not `executed`.",
            GROUPS,
            "The brightness that a dimming replaces is a fact, so the approver sees it and a \
             change by hand is drift.",
            MISSING,
            TARGETS,
        ],
    },
    Superseded {
        name: "hass-state",
        version: "1.0.0",
        sha256: "70e880957abda9f966420347b2f84713b108ea9c67cb139f1bd5e4fb2818516d",
        corrections: &[
            "It marks a state that Home Assistant only assumes, and a group's.",
            "A cover that has positions and reports none is no longer said to be fully open.",
            MISSING,
        ],
    },
    Superseded {
        name: "issue-create",
        version: "1.0.0",
        sha256: "478dfc80d29e9c82e452d1f139705429009fb8c8f065b4aa27d68bfee79db625",
        corrections: &[
            "A title that Gitea would cut off, or labels of which it would keep one, are refused.",
            NOT_FOUND,
            TARGETS,
        ],
    },
    Superseded {
        name: "issue-transition",
        version: "1.0.0",
        sha256: "7286397430fe4705c73edae59dc3414ed38aa4fab9104bf43dad8c67847b5379",
        corrections: &[
            "An issue that Gitea would not close for its dependencies is refused.",
            NOT_FOUND,
            TARGETS,
        ],
    },
    Superseded {
        name: "kubernetes-scale",
        version: "1.0.0",
        sha256: "820864a9e29e01693d43d049da624b4b4657f4d31129c0443a5d65760bd72f76",
        corrections: &[NOT_FOUND, TARGETS],
    },
    Superseded {
        name: "mail-send",
        version: "1.0.0",
        sha256: "8e33a4d2cbfa32f81f32d6f1222df5af359ec4a2fc2064368a565e62c382caa2",
        corrections: &["`from` may have a name, as in `Support <help@example.com>`."],
    },
    Superseded {
        name: "powerdns-record",
        version: "1.0.0",
        sha256: "2ccd2aae212d2062003f7b7a7921f7d51f92686214623f474e79e029b4189ef8",
        corrections: &[
            DROPPED,
            "Disabled values are kept.",
            CNAME,
            "A record that would not be served, as in a secondary zone, is refused.",
            WILDCARD,
            SPELLING,
            DIFFERENCE,
            TARGETS,
        ],
    },
    Superseded {
        name: "stripe-refund",
        version: "1.0.0",
        sha256: "160690fdc63074fd8f077161e21b600bfbf04aab1d8b17a459d89023d4f2cf77",
        corrections: &[
            "A charge that was passed on to a seller is refused until the setting `who_pays` says \
             whose money the refund is; the platform used to pay it unsaid.",
            "The summary of a connected account's charge says which account pays.",
            "The uncaptured rest of a charge no longer counts as refunded.",
            "Agents are told that ISK and UGX count in hundredths.",
            NOT_FOUND,
            TARGETS,
        ],
    },
];

#[cfg(test)]
mod tests {
    use writgate_core::caps::Caps;

    use super::*;
    use crate::{Package, shipped};

    #[test]
    fn each_has_a_successor_with_another_version_that_is_not_itself_superseded() {
        let open = |bytes| Package::open(bytes, &Caps::default()).unwrap();
        let shipped: Vec<_> = shipped().map(open).collect();
        for old in &RELEASED {
            let new = shipped.iter().find(|new| new.manifest.name == old.name).unwrap();
            assert_ne!(new.manifest.version, old.version, "{}", old.name);
            assert!(Superseded::of(&new.digest).is_none(), "{}", old.name);
        }
    }
}
