//! The store as a bucket of a real MinIO.

use skep_tests::minio::{ACCESS_KEY, BUCKET, Minio, SECRET_KEY};

use super::{Member, NONE, SHARING, holds};

#[test]
fn two_brains_share_rows_and_claims_through_minio() {
    let minio = Minio::start();
    let store = format!("s3://{BUCKET}/team/one/");
    let mut lab = Member::new("lab", &store, SHARING);
    for (name, value) in [
        ("AWS_ACCESS_KEY_ID", ACCESS_KEY),
        ("AWS_SECRET_ACCESS_KEY", SECRET_KEY),
        ("AWS_ENDPOINT_URL", &minio.url),
    ] {
        lab.world.set(name, value);
    }
    let from_files = format!(
        "{SHARING}\nendpoint = '{}'\naccess_key_file = '../access'\nsecret_key_file = '../secret'",
        minio.url
    );
    let mut desk = Member::new("desk", &store, &from_files);
    desk.world.set("AWS_SESSION_TOKEN", "of-other-keys");
    desk.sh(&format!("echo {ACCESS_KEY} > ../access; printf '{SECRET_KEY}\\r\\n' > ../secret"));

    lab.work("Mend the fence");
    lab.skep(&["intent", "claim", "the-gate"]).exits(0);
    desk.skep(&["run", "Paint the gate", "--subject", "the-gate", "--", "sh", "-c", "sleep 1; touch made"])
        .exits(0);
    desk.wait_until_brain_exits();
    desk.skep(&["audit", "list"]).exits(0).says("intent.contested");
    for member in [&lab, &desk, &lab] {
        member.synced();
    }
    for member in [&lab, &desk] {
        assert_eq!(member.missions(), ["desk: Paint the gate", "lab: Mend the fence"]);
        assert_eq!(member.claims(), ["lab: the-gate"]);
        assert_eq!(crate::agents::stored(member, SECRET_KEY), "");
    }
    assert_eq!(lab.synced()["published_rows"], 0);

    assert!(holds(&minio.files, "Mend the fence"));
    let id = lab.key().parse::<skep_fleet::PublicKey>().unwrap().id();
    for odd in ["a%09b/c".to_owned(), format!("{id}/segments/a%09b")] {
        let sign = format!(
            "--aws-sigv4 aws:amz:us-east-1:s3 -u {ACCESS_KEY}:{SECRET_KEY} -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD'"
        );
        lab.sh(&format!("curl -fsS -X PUT -d odd {sign} {}/{BUCKET}/team/one/v1/{odd}", minio.url));
    }
    lab.settle("");
    lab.sync().exits(0).says("new peers can't be found").says("the list of this brain's segments");
    desk.sync().exits(0);
    assert_eq!(desk.missions(), ["desk: Paint the gate"]);
    assert_eq!(desk.claims(), NONE);
    assert!(!holds(&minio.files, "Mend the fence"));

    lab.world.set("AWS_SECRET_ACCESS_KEY", "a-wrong-secret-key");
    lab.sync().exits(1).says("SignatureDoesNotMatch");
    lab.skep(&["doctor"]).exits(1).says("fleet store");
    lab.world.variables.remove("AWS_SECRET_ACCESS_KEY");
    lab.sync().exits(2).says("export AWS_SECRET_ACCESS_KEY");
}
