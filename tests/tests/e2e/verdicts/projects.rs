//! A small project for each package manager. Its test adds a number of its own to one from the package `dep`.

use std::path::Path;

use serde_json::json;
use skep_tests::World;

use super::registry::Registry;

pub struct Project {
    /// A script that publishes version `1.$V.0` of `dep`, whose number is `$V`. It runs in the registry's folder.
    publish: &'static str,
    files: &'static str,
    lock: &'static str,
    /// Without a lockfile, and with one.
    setup: [&'static [&'static str]; 2],
    checks: &'static [&'static str],
    /// Scripts that change its sources, manifests and build files. The first takes the dependency away.
    pub changes: &'static [&'static str],
    /// The end of the name of a downloaded package.
    pub download: &'static str,
}

pub const NPM: Project = Project {
    publish: r#"mkdir -p package dep/-; echo "module.exports = $V" > package/index.js
        echo "{\"name\": \"dep\", \"version\": \"1.$V.0\"}" > package/package.json
        file=dep/-/dep-1.$V.0.tgz; tar czf $file package
        sum=$(python3 -c "import base64, hashlib; print(base64.b64encode(hashlib.sha512(open('$file', 'rb').read()).digest()).decode())")
        echo "\"1.$V.0\": {\"name\": \"dep\", \"version\": \"1.$V.0\",
            \"dist\": {\"tarball\": \"$REGISTRY/$file\", \"integrity\": \"sha512-$sum\"}}" | tr -d '\n' > dep/$V.version
        echo "{\"name\": \"dep\", \"dist-tags\": {\"latest\": \"1.$V.0\"}, \"versions\": {$(paste -sd, dep/*.version)}}" > dep/index.json"#,
    files: r#"printf 'node_modules\ndist\n' > .gitignore; echo 11 > expected
        printf 'registry=%s\naudit=false\nfund=false\nupdate-notifier=false\n' $REGISTRY > .npmrc
        printf '{\n"dependencies": {"dep": "^1.1.0"},\n"name": "app"\n}\n' > package.json
        mkdir src; echo 'module.exports = 10' > src/own.js
        echo 'mkdir -p dist; cp -n src/*.js dist' > build.sh
        echo 'console.log(require("dep") + require("./dist/own"))' > main.js"#,
    lock: "npm install --package-lock-only",
    setup: [&["npm install --no-package-lock", "sh build.sh"], &["npm ci", "sh build.sh"]],
    checks: &["node main.js | cmp - expected"],
    changes: &[
        "sed -i /dependencies/d package.json",
        "sed -i 's/\\^1.1.0/^1.0.0/' package.json",
        "sed -i 's/\\^1.[01].0/^2.0.0/' package.json",
        "echo 'module.exports = 20' > src/own.js",
        "echo 'module.exports = 30' > src/own.js; echo 31 > expected",
        "mv src/own.js src/moved.js",
        "echo true > build.sh",
        "echo '# Builds.' >> build.sh",
    ],
    download: ".tgz",
};

pub const PIP: Project = Project {
    publish: r#"info=dep-1.$V.0.dist-info; wheel=dep-1.$V.0-py3-none-any.whl; mkdir -p $info simple/dep
        echo "NUMBER = $V" > dep.py; touch $info/RECORD
        printf 'Metadata-Version: 2.1\nName: dep\nVersion: 1.%s.0\n' $V > $info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' > $info/WHEEL
        python3 -m zipfile -c $wheel dep.py $info
        echo "<a href='/$wheel'>$wheel</a>" >> simple/dep/index.html"#,
    files: r#"printf '.deps\n__pycache__\n' > .gitignore; echo 11 > expected
        printf -- '--index-url %s/simple\n--trusted-host 127.0.0.2\ndep>=1.1\n' $REGISTRY > requirements.txt
        mkdir src; echo 'NUMBER = 10' > src/own.py
        echo 'mkdir -p .deps; cp -n src/*.py .deps' > build.sh
        echo 'import dep, own; print(dep.NUMBER + own.NUMBER)' > main.py"#,
    lock: r#"sed -i "s/^dep.*/dep==1.1.0 --hash=sha256:$(sha256sum < ../registry/dep-1.1.0-*.whl | cut -c-64)/" requirements.txt"#,
    setup: [&[
        "python3 -m pip install --disable-pip-version-check -t .deps -r requirements.txt",
        "sh build.sh",
    ]; 2],
    checks: &["PYTHONPATH=.deps python3 main.py | cmp - expected"],
    changes: &[
        "sed -i /^dep/d requirements.txt",
        "echo '# Needs.' >> requirements.txt",
        "sed -i 's/^dep.*/dep>=2/' requirements.txt",
        "echo 'NUMBER = 20' > src/own.py",
        "echo 'NUMBER = 30' > src/own.py; echo 31 > expected",
        "mv src/own.py src/moved.py",
        "echo true > build.sh",
        "echo '# Builds.' >> build.sh",
    ],
    download: ".whl",
};

pub const CARGO: Project = Project {
    publish: r#"crate=dep-1.$V.0; mkdir -p $crate/src index/3/d
        printf '[package]\nname = "dep"\nversion = "1.%s.0"\nedition = "2021"\n[features]\nmore = []\n' $V > $crate/Cargo.toml
        echo 'fn main() { println!("cargo:rustc-env=BUILT=yes") }' > $crate/build.rs
        echo "pub const NUMBER: u32 = $V + cfg!(feature = \"more\") as u32;" > $crate/src/lib.rs
        tar czf $crate.crate $crate; sum=$(sha256sum < $crate.crate | cut -c-64)
        echo "{\"dl\": \"$REGISTRY/{crate}-{version}.crate\"}" > index/config.json
        echo "{\"name\": \"dep\", \"vers\": \"1.$V.0\", \"deps\": [], \"cksum\": \"$sum\", \"features\": {\"more\": []}}" >> index/3/d/dep"#,
    files: r#"echo target > .gitignore; echo 11 > expected; mkdir -p .cargo src own/src
        printf 'source.crates-io.replace-with = "ours"\nsource.ours.registry = "sparse+%s/index/"\n' $REGISTRY > .cargo/config.toml
        printf '[package]\nname = "app"\nedition = "2021"\n[dependencies]\ndep = "1.1"\nown.path = "own"\n' > Cargo.toml
        printf '[package]\nname = "own"\nedition = "2021"\n' > own/Cargo.toml
        echo 'pub const NUMBER: u32 = 10;' > own/src/lib.rs
        echo 'fn main() { println!("{}", dep::NUMBER + own::NUMBER) }' > src/main.rs"#,
    lock: "cargo generate-lockfile",
    setup: [&["cargo fetch"], &["cargo fetch --locked"]],
    checks: &["cargo build --offline", "target/debug/app | cmp - expected"],
    changes: &[
        "sed -i /^dep/d Cargo.toml",
        "sed -i 's/^dep.*/dep = \"1.0\"/' Cargo.toml",
        "sed -i 's/^dep.*/dep = { version = \"1\", features = [\"more\"] }/' Cargo.toml",
        "echo 'pub const NUMBER: u32 = 20;' > own/src/lib.rs",
        "echo 'pub const NUMBER: u32 = 30;' > own/src/lib.rs; echo 31 > expected",
        "mv src/main.rs src/lib.rs",
        "echo 'fn main() { panic!() }' > build.rs",
        "printf '[[bin]]\\nname = \"other\"\\npath = \"src/main.rs\"\\n' >> Cargo.toml",
    ],
    download: ".crate",
};

/// Its rules leave out the header and the flags, as many do.
pub const MAKE: Project = Project {
    publish: "",
    files: r#"printf '*.o\napp\n' > .gitignore; echo 11 > expected
        printf 'CFLAGS = -DDEP=1\napp: main.o own.o\n\t$(CC) -o $@ $^\n' > Makefile
        echo '#define OWN 10' > own.h
        printf '#include "own.h"\nint own(void) { return OWN; }\n' > own.c
        printf '#include <stdio.h>\nint own(void);\nint main(void) { printf("%%d\\n", DEP + own()); }\n' > main.c"#,
    lock: "",
    setup: [&["make"]; 2],
    checks: &["make", "./app | cmp - expected"],
    changes: &[
        "sed -i /^CFLAGS/d Makefile",
        "sed -i s/DEP=1/DEP=2/ Makefile",
        "echo '# Builds.' >> Makefile",
        "echo '#define OWN 20' > own.h",
        "echo '#define OWN 30' > own.h; echo 31 > expected",
        "rm -f own.h",
        "rm -f own.c",
        "echo '/* Adds. */' >> main.c",
    ],
    download: "",
};

/// A project in a world, with its registry. Its base commit passes.
pub struct Planted {
    pub world: World,
    pub registry: Registry,
    project: &'static Project,
    /// The `setup` lines, and then the checks.
    pub lines: Vec<&'static str>,
}

impl Planted {
    pub fn new(mut world: World, project: &'static Project, is_locked: bool) -> Self {
        world.put_first_on_path(Path::new(env!("CARGO")).parent().unwrap());
        let registry = Registry::start(&mut world);
        let setup = project.setup[usize::from(is_locked)];
        let planted = Self { world, registry, project, lines: [setup, project.checks].concat() };
        planted.publish(1);
        let described = format!("setup = {}\nchecks = {}\n", json!(setup), json!(project.checks));
        std::fs::write(planted.world.repo.join(".skep.toml"), described).unwrap();
        planted.world.commit(&format!("{}\n{}", project.files, if is_locked { project.lock } else { "" }));
        planted
    }

    pub fn publish(&self, version: u32) {
        self.world.sh(&format!("cd ../registry; V={version}\n{}", self.project.publish));
    }
}
