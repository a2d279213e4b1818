//! Formats, locations, imports and profiles.

use super::*;

/// The marks of the documents that apply, lowest precedence first, and the warnings. A document's
/// mark is its key `is`.
fn order(files: &[(&str, &str)], setup: Setup<'_>) -> Result<(String, String), String> {
    let folder = folder(files);
    let reader = Setup { folder: Some(folder.path()), ..setup }
        .reader()
        .map_err(|faults| faults.join("\n"))?;
    let marks = reader.properties.loaded.layers.iter().filter_map(|layer| layer.get("is"));
    let marks = Vec::from_iter(marks.map(|entry| entry.text.as_str())).join(" ");
    Ok((marks, lines(&reader.take_findings().1).join("\n")))
}

fn with<'a>(profiles: &'a [&'a str], environment: &'a [(&'a str, &'a str)]) -> Setup<'a> {
    Setup { profiles, environment, ..Setup::default() }
}

fn alone(yaml: &str) -> Result<(String, String), String> {
    order(&[("application.yml", yaml)], Setup::default())
}

#[test]
fn a_properties_file_reads_as_in_java() {
    let text = [
        b"\xef\xbb\xbf# \xb2\xe2\xca\xd4 \\\r\n  ! note\r\n".as_slice(),
        b"streambind.a = 1\rstreambind.b:2\nstreambind.c   3=3\nstreambind.d\n",
        b"streambind.e=one, \\\n    # two\\\\\nstreambind.f=\\u00e9\\uD83D\\ude00\\:\\t!\n",
        "streambind.g[1]=мир\nstreambind.g[0]=x\nstreambind.h[]=p,q\nstreambind.i\\ \\=j=k\\"
            .as_bytes(),
    ];
    let folder = folder(&[("application.properties", text.concat())]);
    let reader = Setup { folder: Some(folder.path()), ..Setup::default() }.reader().unwrap();
    let values = ["a", "b", "c", "d", "e", "f", "g", "h", "ij"]
        .map(|key| reader.root().get_or::<String>(key, ""));
    assert_eq!(values, ["1", "2", "3=3", "", "one, # two\\", "é😀:\t!", "x,мир", "p,q", "k"]);
    assert_has(
        &reader.properties.get("streambind.f").unwrap().place,
        &["application.properties:9"],
    );

    let bad = order(&[("application.properties", "a=1\nb=C:\\users")], Setup::default());
    assert_has(&bad.unwrap_err(), &["application.properties:2", "hexadecimal"]);
}

#[test]
fn a_document_applies_if_its_profiles_do() {
    let files = [
        (
            "application.yml",
            "is: all\n---\n{ is: old, spring.profiles: a }\n---\n{ is: list, spring.config.activate.on-profile: [x, b] }\n\
             ---\n{ is: both, spring.config.activate.on-profile: 'a & !(b | c)' }\n---\n{ is: none, spring.profiles: default }\n\
             ---\n{ is: k8s, spring.config.activate.on-cloud-platform: Kubernetes }",
        ),
        (
            "application.properties",
            "is=props\n#---\nspring.config.activate.on-profile=b\nis=b\n# a rule\n#---\nc=d",
        ),
    ];
    for (profiles, environment, expected) in [
        (&[][..], &[][..], "all none props"),
        (&["a"], &[], "all old both props"),
        (&["a, b"], &[("KUBERNETES_SERVICE_HOST", "x")], "all old list k8s props b"),
        (&[], &[("SPRING_PROFILES_ACTIVE", "b")], "all list props b"),
        (&["a"], &[("SPRING_PROFILES_ACTIVE", "b")], "all old both props"),
    ] {
        assert_eq!(
            order(&files, with(profiles, environment)),
            Ok((expected.into(), String::new()))
        );
    }
}

#[test]
fn profiles_files_outrank_all_others_and_a_later_profile_an_earlier() {
    let main = "is: main\nspring.profiles: { active: '${STAGE:prod}, last', include: first, group.prod: [db, prod] }";
    let files = [
        ("application.yml", main),
        ("application-first.yml", "is: first"),
        ("application-prod.properties", "is=prod"),
        ("application-db.yml", "is: db"),
        ("application-last.yaml", "is: last"),
        ("application-other.yml", "is: other"),
        ("config/application.yml", "is: config"),
        ("config/application-prod.yml", "is: config-prod"),
        ("config/..data/application.yml", "is: copy"),
    ];
    assert_eq!(
        order(&files, Setup::default()).unwrap().0,
        "main config first prod config-prod db last"
    );
    assert_eq!(
        order(&files, with(&[], &[("STAGE", "other")])).unwrap().0,
        "main config first other last"
    );
    assert_has(&order(&files, with(&["prd"], &[])).unwrap().1, &["the profile `prd`"]);
}

#[test]
fn an_import_outranks_its_document_and_is_read_once() {
    let files = [
        (
            "application.yml",
            "is: main\nspring.config.import: [sub/a.yml, 'optional:no.yml', 'file:./b[.properties]']\n\
          ---\nis: second\n---\n{ is: p, spring.profiles: p, spring.config.import: 'classpath:/c.yml' }",
        ),
        ("application-p.yml", "is: main-p"),
        ("sub/a.yml", "is: a\nspring.config.import: ${next}\nnext: d.properties"),
        ("sub/a-p.yml", "is: a-p"),
        ("sub/d.properties", "is=d"),
        ("b", "is=b"),
        ("c.yml", "is: c"),
    ];
    assert_eq!(order(&files, Setup::default()).unwrap().0, "main a d b second");
    assert_eq!(order(&files, with(&["p"], &[])).unwrap().0, "main a d b second p c main-p a-p");
    assert_eq!(alone("is: once\nspring.config.import: ./application.yml").unwrap().0, "once");
}

#[test]
fn the_environment_can_name_other_places() {
    let files = [
        ("application.yml", "is: usual"),
        ("shop.yml", "is: shop"),
        ("a/application.yml", "is: a"),
        ("a/application-p.yml", "is: a-p"),
        ("b/one/x.yml", "is: one"),
        ("b/two/x.yml", "is: two"),
    ];
    for (name, value, expected) in [
        ("SPRING_CONFIG_NAME", "shop", "shop"),
        ("SPRING_CONFIG_LOCATION", "a/,file:shop.yml", "a a-p shop"),
        ("SPRING_CONFIG_LOCATION", "a/;shop.yml", "a shop a-p"),
        ("SPRING_CONFIG_ADDITIONAL_LOCATION", "b/*/x.yml", "usual one two"),
        ("SPRING_CONFIG_IMPORT", "optional:c/, a/", "usual a a-p"),
    ] {
        assert_eq!(
            order(&files, with(&["p"], &[(name, value)])).unwrap().0,
            expected,
            "{name}={value}"
        );
    }
    assert_has(&alone("spring.config.location: a/").unwrap().1, &["no effect in a file"]);
}

#[test]
fn a_config_tree_gives_each_files_content_as_it_is() {
    let folder = folder(&[
        (
            "application.yml",
            "spring.config.import: configtree:run/*/\nspring.rabbitmq.username: ${user}",
        ),
        ("run/a/spring/rabbitmq/password", "p${a}ss\\${\r\n"),
        ("run/b/user", "bob\n"),
        ("run/b/..data/user", "old"),
    ]);
    let reader = Setup { folder: Some(folder.path()), ..Setup::default() }.reader().unwrap();
    let login = ["username", "password"]
        .map(|key| reader.root().at("rabbitmq").get::<String>(key).unwrap());
    assert_eq!(login, ["bob", "p${a}ss\\${"]);
}

#[test]
fn a_config_server_is_skipped_or_refused_and_its_address_is_not_shown() {
    let import = |prefix| {
        alone(&format!("spring.config.import: {prefix}configserver:http://u:secret@${{HOST}}/"))
    };
    let (skipped, refused) = (import("optional:").unwrap().1, import("").unwrap_err());
    for text in [skipped, refused] {
        assert_has(&text, &["application.yml:1: spring.config.import", "`configserver:`"]);
        assert!(!text.contains("secret"), "{text}");
    }
}

#[test]
fn what_cannot_be_followed_is_refused() {
    let many = Vec::from_iter((0..101).map(|n| format!("p{n}"))).join(",");
    for (yaml, cause) in [
        ("spring.config.import: more.yml", "more.yml` does not exist"),
        ("spring.config.import: configtree:secrets/", "does not exist"),
        ("spring.config.import: more.json", "neither YAML nor"),
        ("spring.config.import: ${DIR}/a.yml", "`DIR` is not set"),
        ("spring.profiles.active: ../../etc", "may hold only"),
        ("spring.profiles.active: ${spring.profiles.active}", "cycle"),
        ("spring.profiles: a & b | c", "not a profile expression"),
        ("spring.config.activate.on-cloud-platform: k8s", "no platform"),
        ("{ spring.profiles: default, spring.profiles.include: a }", "spring.profiles.group"),
        (&format!("spring.profiles.active: {many}"), "100 profiles"),
        (&format!("spring.profiles: '{}a'", "!(".repeat(100_000)), "64 levels"),
        (&format!("spring.config.import: {}", "optional:a/,".repeat(1001)), "limit of 1000"),
    ] {
        assert_has(&alone(yaml).unwrap_err(), &[cause]);
    }
}

#[test]
fn a_slip_that_would_change_what_is_read_is_named() {
    for (yaml, part) in [
        ("spring.config.activate.on-profile: !prod", "quote a value that starts with `!`"),
        (
            "spring.config.activate.profile: prod",
            "did you mean `spring.config.activate.on-profile`",
        ),
        (
            "streambind.bindings: { a1-1-out-0.destination: x, a11-out-0.destination: y }",
            "same binding as `a1-1-out-0`",
        ),
    ] {
        assert_has(&alone(&format!("is: !!str a\n---\n{yaml}")).unwrap_err(), &[part]);
    }
    assert_has(
        &alone("{ is: a, spring.profile.active: b }").unwrap().1,
        &["`spring.profiles.active`"],
    );
    assert_has(
        &alone("{ is: a, spring.config.import: 'optional:consul:/a;/b' }").unwrap().1,
        &["`consul:`"],
    );
}

#[test]
fn the_class_path_starts_above_the_folder_config() {
    let files = [
        ("config/application.yml", "{ is: a, spring.config.import: 'classpath:b.yml' }"),
        ("b.yml", "is: b"),
    ];
    assert_eq!(order(&files, Setup::default()).unwrap().0, "a b");
}
