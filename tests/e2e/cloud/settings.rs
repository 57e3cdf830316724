//! From the files to the request.

use serde_json::json;

use super::Operator;
use super::moto::Fate;

pub fn files_merge_into_the_request(operator: &Operator) {
    let Operator { top, moto } = operator;
    let vpc = moto.ask("Action=CreateVpc&CidrBlock=10.0.0.0/16", "vpcId");
    let subnet = format!("Action=CreateSubnet&VpcId={vpc}&CidrBlock=10.0.1.0/24&AvailabilityZone=eu-west-1a");
    let subnet = moto.ask(&subnet, "subnetId");
    moto.ask(
        &format!("Action=CreateTags&ResourceId.1={subnet}&Tag.1.Key=Name&Tag.1.Value=inner"),
        "requestId",
    );
    let group = moto
        .ask(&format!("Action=CreateSecurityGroup&VpcId={vpc}&GroupName=db&GroupDescription=db"), "groupId");
    let disk = moto.ask("Action=CreateVolume&AvailabilityZone=eu-west-1a&Size=1", "volumeId");
    top.write(
        "cloud.conf.d/tags.conf",
        "tag: {a: cloud, b: cloud, c: cloud, d: cloud}\nssh_username: admin\n",
    );
    top.write("more", "base: {id: testing, key: testing, location: eu-west-1}\ninner: {extends: base, driver: ec2, tag: {b: provider, c: provider}}");
    top.write(
        "cloud.profiles.d/db.conf",
        "db:
  extends: web
  provider: inner:ec2
  tag: {c: profile, d: profile}
  subnetname: inner
  securitygroupname: db
  del_root_vol_on_destroy: True
  block_device_mappings: [{DeviceName: /dev/sda1, Ebs.VolumeSize: 20}]
nic:
  extends: web
  del_root_vol_on_destroy: True
  network_interfaces: [{DeviceIndex: 0, subnetname: inner, securitygroupname: db}]
",
    );
    let volumes = json!([{"device": "/dev/sdf", "size": 5, "tags": {"use": "data"}}, {"device": "/dev/sdg", "volume_id": disk}]);
    top.write("map", &format!("db:\n{{% for n in [1] %}}\n  db{{{{ n }}}}: {{tag: {{d: map}}, volumes: {volumes}}}\n{{% endfor %}}\nnic: nic1"));
    moto.obey(|_| Fate::Pass);
    top.write("cloud.providers.d/more.conf", &fs_err::read_to_string(top.path("more")).unwrap());
    let report = operator.json("-y -m map");
    let db = &report["db1"];
    let tags = db["tagSet"]["item"].as_array().unwrap().iter();
    assert_eq!(
        tags.map(|tag| (tag["key"].as_str().unwrap(), tag["value"].clone())).collect::<serde_json::Value>(),
        json!({"a": "cloud", "b": "provider", "c": "profile", "d": "map", "team": "shop", "Name": "db1"})
    );
    for host in [db, &report["nic1"]] {
        let interface = &host["networkInterfaceSet"]["item"];
        assert_eq!([&interface["subnetId"], &interface["groupSet"]["item"]["groupId"]], [&subnet, &group]);
    }
    assert!(db["Attached Volumes"][1].as_str().unwrap().starts_with(&disk), "{db}");
    assert_eq!(moto.ask("Action=DescribeVolumes&Filter.1.Name=tag:use&Filter.1.Value.1=data", "size"), "5");
    // The profile's size, and the image's.
    for size in [20, 15] {
        let root = format!("1.Ebs.VolumeSize={size}&BlockDeviceMapping.1.Ebs.DeleteOnTermination=true");
        assert_eq!(moto.requests_with(&root).len(), 1);
    }
    // Two aliases of one account do not make a name ambiguous.
    operator.run("-yd db1").succeeds();
    fs_err::remove_file(top.path("cloud.providers.d/more.conf")).unwrap();
    assert_eq!(operator.json("--providers more --list-providers"), json!({"inner": {"ec2": {}}}));
    assert_eq!(operator.json("-Q -L eu-north-1"), json!({}));
    top.brine("check")
        .succeeds()
        .says("for `brine cloud`: profile db: No cloud providers matched 'inner:ec2'");
}

pub fn mistakes_create_nothing(operator: &Operator) {
    let Operator { top, moto } = operator;
    moto.obey(|_| Fate::Pass);
    let cases = [
        (json!({"spot_config": {"spot_price": 1}}), "lacks `spot_config`"),
        (json!({"userdata": "x".repeat(16 << 10)}), "16 KiB"),
        (json!({"userdata_file": "missing"}), "missing"),
        (json!({"brine_package_url": "https://example.com/brine.deb"}), "brine_package_sha256"),
        (json!({"tag": {"number": 1}}), "must be text"),
        (json!({"requires": ["wrong"]}), "loop"),
        (json!({"requires": ["other"]}), "not in the map"),
        (json!({"minion": {"id": "web*"}}), "none of"),
        (json!({"key": "sdb://vault/key"}), "sdb://"),
        (json!({"key": "use-instance-role-credentials"}), "AWS_EC2_METADATA_DISABLED"),
    ];
    for (overrides, message) in cases {
        top.write("map", &json!({"joiner": ["right", {"wrong": overrides}]}).to_string());
        operator.run("-y -m map").exits(1).says(message);
    }
    top.write("map", "joiner: [{a: {minion: {id: b}}}, b]");
    operator.run("-y -m map").exits(1).says("a and b would both join as b");
    top.write("broken", "web:\n\tsize: x");
    operator.run("--profiles broken -p web x").exits(1).says("broken: line 2");
    operator.run("-p nothing x").exits(1).says("Profile nothing is not defined");
    operator.run("-H -m map").exits(2).says("--hard");
    assert_eq!(moto.requests_with(""), [""; 0]);
}

pub fn keys_come_from_the_environment_or_the_role(operator: &Operator) {
    let Operator { top, moto } = operator;
    moto.obey(|request| {
        let has_token = request.contains("x-aws-ec2-metadata-token: ticket");
        let answer =
            match request.split(" HTTP/").next().unwrap().trim_start_matches("GET /latest/meta-data/iam/") {
                "PUT /latest/api/token" => "ticket",
                "security-credentials/" if has_token => "ops",
                "security-credentials/ops" if has_token => {
                    r#"{"AccessKeyId": "role", "SecretAccessKey": "s", "Token": "t1"}"#
                }
                _ => return Fate::Pass,
            };
        Fate::Answer(200, answer.into())
    });
    let (role, endpoint) = ("use-instance-role-credentials", &moto.url);
    let providers = json!({"a": {"driver": "ec2"}, "b": {"driver": "ec2", "id": role, "key": role, "endpoint": endpoint}});
    top.write("more", &providers.to_string());
    let variables = [
        ("AWS_ACCESS_KEY_ID", "exported"),
        ("AWS_SECRET_ACCESS_KEY", "s"),
        ("AWS_SESSION_TOKEN", "t2"),
        ("AWS_EC2_METADATA_DISABLED", "false"),
    ];
    operator.run_with("--providers more --list-locations all", &variables).succeeds();
    assert!(moto.requests_with("Credential=role/")[0].contains("x-amz-security-token: t1"));
    assert!(moto.requests_with("Credential=exported/")[0].contains("x-amz-security-token: t2"));
}

pub fn a_map_in_file_roots_names_an_image(operator: &Operator) {
    let Operator { top, moto } = operator;
    let source = operator.json("-y -a show_instance one")["aws"]["ec2"]["one"]["instanceId"].take();
    let image = moto
        .ask(&format!("Action=CreateImage&Name=golden&InstanceId={}", source.as_str().unwrap()), "imageId");
    top.write(
        "roots/hosts.map",
        "joiner: [baked: {image: golden, update_cachedir: True, sync_after_install: all}]",
    );
    let ran = operator.run("-y -m salt://hosts.map").succeeds();
    ran.says("`update_cachedir` is ignored").says("only if their image has Brine");
    assert_eq!(operator.json("-F")["aws"]["ec2"]["baked"]["imageId"], image);
    operator.run("-y -m salt://missing.map").exits(1).says("not in `file_roots`");
}
