//! Uses newer instructions where the processor has them, in a binary that runs everywhere.

/// Runs `work`, compiled with bit counting and wide vectors if this processor has them. Only what
/// is inlined gains, so mark the closure and what it calls `#[inline(always)]`.
#[inline(always)]
pub(crate) fn with_best_instructions<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        use std::is_x86_feature_detected as has;

        #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
        fn modern<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        if has!("avx2") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt") {
            // SAFETY: the processor has every feature that `modern` is compiled for.
            #[expect(unsafe_code)]
            return unsafe { modern(work) };
        }
    }
    work()
}
