//! How many wrong labels get out as reliable, with the check and without: the figures in `docs/robustness.md`.

use std::env;
use std::ops::Range;
use std::path::{Path, PathBuf};

use forewarn_board::PictureFile;
use forewarn_kernels::seal::Regions;
use forewarn_pipeline::{Bundle, Footage, Verdict, list_examples};

use crate::bundles::shipped;
use crate::rig::{Log, answer, camera, judge, memory, one_by_one, random_bits};

/// What becomes of a flip.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    /// With the check off, it is undone as the next comes.
    Passing,
    /// With the check off, it stays.
    Lasting,
    Checked,
}

/// With the frames from one flip to the next.
const CASES: [(Fate, usize); 5] =
    [(Fate::Passing, 10), (Fate::Lasting, 10), (Fate::Checked, 10), (Fate::Lasting, 1), (Fate::Checked, 1)];

#[test]
#[ignore = "needs FOREWARN_PICTURES, a folder of class folders. FOREWARN_BUNDLE replaces the built-in bundle"]
fn wrong_labels_that_get_out() {
    let folder = env::var_os("FOREWARN_BUNDLE").map_or(shipped().join("cifar10"), PathBuf::from);
    let (pictures, truths) = shuffled(env::var_os("FOREWARN_PICTURES").expect("FOREWARN_PICTURES is set").as_ref());
    let open = || judge(Bundle::open(&folder).unwrap());
    let sound = Log::one_by_one(&open(), &pictures, |_| ()).verdicts();
    let slips = |verdict: &Verdict| {
        verdict.reliable && verdict.label.as_deref() != Some(&truths[verdict.origin.frame as usize])
    };
    let report = |case: String, verdicts: &[Verdict], repairs: usize| {
        assert_eq!(verdicts.len(), sound.len());
        let count =
            |test: &dyn Fn(&Verdict, &Verdict) -> bool| verdicts.iter().zip(&sound).filter(|(a, b)| test(a, b)).count();
        println!(
            "| {case} | {repairs} | {} | {} | {} | {} | {} |",
            count(&|verdict, sound| answer(verdict) != answer(sound)),
            count(&|verdict, sound| verdict.label != sound.label),
            count(&|verdict, _| verdict.reliable),
            count(&|verdict, _| slips(verdict)),
            count(&|verdict, sound| slips(verdict) && !slips(sound)),
        );
    };
    let bytes: usize = memory(&open(), Regions::numbers).iter().map(Range::len).sum();
    println!("{} pictures, and flips among {bytes} bytes", pictures.len());
    println!(
        "| flips | fate | repairs | verdicts changed | labels changed | reliable | wrong and reliable | newly so |"
    );
    report("0 |".into(), &sound, 0);
    for (fate, spacing) in CASES {
        let (judge, mut settings, flips) = (open(), one_by_one(), pictures.len() / spacing);
        settings.check_memory = fate == Fate::Checked;
        // Without the check, a flip among the pointers would as a rule end the process.
        let bits = random_bits(&memory(&judge, Regions::numbers), flips, 1);
        let before = move |frame: usize| {
            if frame.is_multiple_of(spacing) {
                let last = (frame / spacing).checked_sub(1).filter(|_| fate == Fate::Passing);
                last.into_iter().chain([frame / spacing]).filter_map(|at| bits.get(at)).for_each(|bit| bit.flip());
            }
        };
        let log = Log::of(&judge, &settings, [camera("survey", &pictures, before)]);
        report(format!("{flips} | {fate:?}"), &log.verdicts(), log.damage().len());
    }
}

/// Pictures and their classes.
fn shuffled(folder: &Path) -> (Vec<PictureFile>, Vec<String>) {
    let mut all = Vec::new();
    for examples in list_examples(folder).unwrap() {
        let (Footage::Pictures(files), Some(class)) = (examples.footage, examples.class) else {
            panic!("{} must hold class folders of pictures", folder.display());
        };
        all.extend(files.into_iter().map(|file| (file, class.clone())));
    }
    fastrand::Rng::with_seed(1).shuffle(&mut all);
    all.into_iter().unzip()
}
