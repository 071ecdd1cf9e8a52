//! Weighted max-min fairness.

/// Those who share first. Each member is its place among the claims, and its weight within the party.
pub(super) struct Party {
    pub weight: f64,
    pub members: Vec<(usize, f64)>,
}

/// Splits `total` among the parties, and then each one's share among its members. So no number of members, and no
/// weight of theirs, takes anything from another party.
pub(super) fn split(total: f64, parties: &[Party], claims: &[Option<f64>]) -> Vec<f64> {
    let weights: Vec<_> = parties.iter().map(|party| party.weight).collect();
    let per_weight = total / weights.iter().sum::<f64>();
    let claim = |Party { weight, members }: &Party| {
        let part = per_weight * weight / members.iter().map(|(_, weight)| weight).sum::<f64>();
        let is_read = members.iter().any(|(place, _)| claims[*place].is_some());
        is_read.then(|| members.iter().map(|(place, weight)| claims[*place].unwrap_or(part * weight)).sum())
    };
    let mut shares = vec![0.0; claims.len()];
    for (party, share) in parties.iter().zip(among(total, &weights, &parties.iter().map(claim).collect::<Vec<_>>())) {
        let (weights, own): (Vec<_>, Vec<_>) =
            party.members.iter().map(|(place, weight)| (*weight, claims[*place])).unzip();
        for ((place, _), share) in party.members.iter().zip(among(share, &weights, &own)) {
            shares[*place] = share;
        }
    }
    shares
}

/// Splits all of `total`. Nobody gets less than both its claim and its weighted part, and what small claims leave
/// goes to the large ones. A member without a claim, because it cannot be read, gets exactly its weighted part.
///
/// 100 between equal weights that claim 10, 60 and 200 gives 10, 45 and 45.
fn among(total: f64, weights: &[f64], claims: &[Option<f64>]) -> Vec<f64> {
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

    use super::{Party, among, split};
    use crate::model::seeded;

    const SLACK: f64 = 1e-6;

    fn members() -> impl Strategy<Value = Vec<(f64, Option<f64>)>> {
        let claim = prop_oneof![1 => Just(None), 1 => Just(Some(0.0)), 4 => (0.0..800.0).prop_map(Some)];
        proptest::collection::vec((0.1..10.0, claim), 1..8)
    }

    fn shares(total: f64, members: &[(f64, Option<f64>)]) -> Vec<f64> {
        let (weights, claims): (Vec<_>, Vec<_>) = members.iter().copied().unzip();
        among(total, &weights, &claims)
    }

    #[test]
    fn small_claims_leave_the_rest_to_large_ones() {
        assert_eq!(among(100.0, &[1.0; 3], &[Some(10.0), Some(60.0), Some(200.0)]), [10.0, 45.0, 45.0]);
    }

    #[test]
    fn a_partys_members_and_their_weights_take_nothing_from_another() {
        let crowd = Party { weight: 1.0, members: (0..10).map(|place| (place, 1000.0)).collect() };
        let shares = split(100.0, &[crowd, Party { weight: 3.0, members: vec![(10, 1.0)] }], &[Some(500.0); 11]);
        assert!((shares[0] - 2.5).abs() < SLACK && (shares[10] - 75.0).abs() < SLACK, "{shares:?}");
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
