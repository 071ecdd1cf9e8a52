//! Weighted max-min fairness.

/// Splits all of `total`. Nobody gets less than both its claim and its weighted part, and what small claims leave
/// goes to the large ones. A member without a claim, because it cannot be read, gets exactly its weighted part.
///
/// 100 between equal weights that claim 10, 60 and 200 gives 10, 45 and 45.
pub(super) fn split(total: f64, weights: &[f64], claims: &[Option<f64>]) -> Vec<f64> {
    let all_weight: f64 = weights.iter().sum();
    let mut shares: Vec<_> = weights.iter().map(|weight| total * weight / all_weight).collect();
    let mut claiming: Vec<_> =
        claims.iter().enumerate().filter_map(|(index, claim)| Some((index, (*claim)?))).collect();
    if claiming.iter().all(|(_, claim)| *claim <= 0.0) {
        return shares;
    }

    claiming.sort_by(|(a, claim_a), (b, claim_b)| (claim_a / weights[*a]).total_cmp(&(claim_b / weights[*b])));
    let weight_of = |members: &[(usize, f64)]| members.iter().map(|(index, _)| weights[*index]).sum::<f64>();
    // The weight of each member and all after it, summed from the end so that the last one's is exactly its own.
    let mut sum = 0.0;
    let sums = claiming.iter().rev().map(|(index, _)| {
        sum += weights[*index];
        sum
    });
    let sums: Vec<_> = sums.collect();
    let mut left = total * weight_of(&claiming) / all_weight;
    for (&(index, claim), weight_left) in claiming.iter().zip(sums.into_iter().rev()) {
        shares[index] = claim.min(left * (weights[index] / weight_left));
        left -= shares[index];
    }

    // What nobody claims is room for those with work to grow into.
    claiming.retain(|(_, claim)| *claim > 0.0);
    let busy_weight = weight_of(&claiming);
    for (index, _) in claiming {
        shares[index] += left * weights[index] / busy_weight;
    }
    shares
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::split;
    use crate::model::seeded;

    const SLACK: f64 = 1e-6;

    fn members() -> impl Strategy<Value = Vec<(f64, Option<f64>)>> {
        let claim = prop_oneof![1 => Just(None), 1 => Just(Some(0.0)), 4 => (0.0..800.0).prop_map(Some)];
        proptest::collection::vec((0.1..10.0, claim), 1..8)
    }

    fn shares(total: f64, members: &[(f64, Option<f64>)]) -> Vec<f64> {
        let (weights, claims): (Vec<_>, Vec<_>) = members.iter().copied().unzip();
        split(total, &weights, &claims)
    }

    #[test]
    fn small_claims_leave_the_rest_to_large_ones() {
        assert_eq!(split(100.0, &[1.0; 3], &[Some(10.0), Some(60.0), Some(200.0)]), [10.0, 45.0, 45.0]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn shares_add_up_and_nobody_falls_below_its_due(total in 1.0..1000.0, members in members()) {
            let shares = shares(total, &members);
            prop_assert!((shares.iter().sum::<f64>() - total).abs() < SLACK);
            let all_weight: f64 = members.iter().map(|(weight, _)| weight).sum();
            for (share, (weight, claim)) in shares.iter().zip(&members) {
                let part = total * weight / all_weight;
                prop_assert!(*share >= 0.0);
                match claim {
                    Some(claim) => prop_assert!(*share >= claim.min(part) - SLACK),
                    None => prop_assert!((share - part).abs() < SLACK),
                }
            }
        }

        #[test]
        fn while_one_wants_more_nobody_has_more_by_weight_or_more_than_it_claims(total in 1.0..1000.0, members in members()) {
            let readable: Vec<_> = shares(total, &members).into_iter().zip(&members).filter_map(|(share, (weight, claim))| Some((share, *weight, (*claim)?))).collect();
            for (short, short_weight, _) in readable.iter().filter(|(share, _, claim)| *share < claim - SLACK) {
                for (share, weight, claim) in &readable {
                    prop_assert!(share / weight <= short / short_weight + SLACK && *share <= claim + SLACK);
                }
            }
        }

        #[test]
        fn the_order_of_members_does_not_matter(total in 1.0..1000.0, members in members()) {
            let reversed: Vec<_> = members.iter().rev().copied().collect();
            for (a, b) in shares(total, &members).iter().zip(shares(total, &reversed).iter().rev()) {
                prop_assert!((a - b).abs() < SLACK);
            }
        }
    }
}
