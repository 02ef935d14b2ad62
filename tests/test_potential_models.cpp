// Each option and shape of a model.
#include "potential_suite.h"

namespace {

class PotentialModels : public OnPotential {
  protected:
    static Result check_recipe(const Recipe &recipe) {
        const RandomModel model(recipe);
        Result r = check(model, with_parameters(usual_batch(1, recipe.search.ntypes()), model));
        EXPECT_TRUE(succeeded(r));
        EXPECT_GT(largest_of(r["force"]), 0.1) << "too weak a model to show an error";
        return r;
    }
    static void check_shape(std::vector<int64_t> embedding, int64_t axis,
                            std::vector<int64_t> fitting) {
        SCOPED_TRACE("embedding " + testing::PrintToString(embedding) + ", axis " +
                     std::to_string(axis) + ", fitting " + testing::PrintToString(fitting));
        Recipe recipe;
        recipe.embedding = std::move(embedding);
        recipe.axis = axis;
        recipe.fitting = std::move(fitting);
        check_recipe(recipe);
    }
    static void check_activation(const std::string &name) {
        for (std::string Recipe::*which :
             {&Recipe::embedding_activation, &Recipe::fitting_activation}) {
            SCOPED_TRACE(which == &Recipe::fitting_activation ? "in the fitting network"
                                                              : "in the embedding");
            Recipe recipe;
            recipe.embedding = {4, 8};
            recipe.*which = name;
            check_recipe(recipe);
        }
    }
};

} // namespace

INSTANTIATE_TEST_SUITE_P(, PotentialModels, testing::ValuesIn(every_target()), mode_name);

TEST_P(PotentialModels, Usual) {
    Result r = check(usual_model(), usual_batch());
    EXPECT_TRUE(succeeded(r));
    EXPECT_EQ(r.report.cut_rows, 0);
    EXPECT_GT(largest_of(r["force"]), 0.5);
}

TEST_P(PotentialModels, InfoDescribesTheModelAndItsError) {
    envmat_potential_info info{sizeof info};
    ASSERT_EQ(
        envmat_potential_get_info(model_with_parameters().plan(target()).get(), &info, nullptr),
        ENVMAT_OK);
    EXPECT_STREQ(info.type_map, "");
    EXPECT_EQ(std::vector<int32_t>(info.sel, info.sel + info.ntypes), Recipe().search.sel);
    EXPECT_EQ(std::make_tuple(info.rcut, info.nfparam, info.naparam, info.ndescriptor,
                              info.model_channels),
              std::make_tuple(4.5, 2, 3, 64, 16));
    EXPECT_GE(info.channels, 4);
    EXPECT_LE(info.channels, 16);
    EXPECT_EQ(info.table_bytes > 0, !on_reference());
    EXPECT_LE(info.energy_error, accuracy());
    EXPECT_LE(info.force_error, accuracy());
}

TEST_P(PotentialModels, OneType) {
    check_recipe({{4.5, 1, {48}}});
}

TEST_P(PotentialModels, TypeOneSide) {
    Recipe recipe;
    recipe.one_side = true;
    check_recipe(recipe);
}

TEST_P(PotentialModels, ManyTypes) {
    Recipe recipe{{4.5, 1, std::vector<int32_t>(9, 10)}, {4, 8}};
    recipe.one_side = true;
    check_recipe(recipe);
}

TEST_P(PotentialModels, ZeroDavgAndOneDstd) {
    Recipe recipe;
    recipe.isotropic = true;
    check_recipe(recipe);
}

TEST_P(PotentialModels, SharpEmbeddingsNeedLongTables) {
    Recipe recipe;
    recipe.sharpness = 12;
    check_recipe(recipe);
}

TEST_P(PotentialModels, Protection) {
    Recipe recipe;
    recipe.search.protection = 0.3;
    const RandomModel model(recipe);
    EXPECT_TRUE(succeeded(check(model, usual_batch())));
    EXPECT_TRUE(succeeded(check(model, frame({1, 1, 1, 1, 1, 1.5, 2, 0, 1}, {}, {0, 1, 1}))));
    EXPECT_TRUE(succeeded(check(model, frame({1, 1, 1, 1, 1, 1, 2, 0, 1}, {}, {0, 1, 1}))));
}

TEST_P(PotentialModels, SelWithAZero) {
    EXPECT_GT(check_recipe({{4.5, 1, {24, 0, 24}}}).report.cut_rows, 0);
}

TEST_P(PotentialModels, CutRows) {
    for (int32_t selection : {ENVMAT_SELECT_BY_TYPE, ENVMAT_SELECT_POOLED})
        for (const std::vector<int32_t> &sel : {std::vector{17, 20}, {3, 5}}) {
            SCOPED_TRACE(testing::Message() << "selection " << selection << ", sel " << sel[0]);
            Result r = check_recipe({{4.5, 1, sel, selection}, {4, 8}});
            EXPECT_GT(r.report.cut_rows, 0);
            EXPECT_EQ(r.report.cut_rows == 99, sel[0] == 3);
        }
}

TEST_P(PotentialModels, Parameters) {
    EXPECT_TRUE(succeeded(check(model_with_parameters(), with_parameters(usual_batch()))));
    for (auto [nfparam, naparam] : {std::pair{1, 0}, {0, 37}}) {
        Recipe recipe;
        recipe.nfparam = nfparam;
        recipe.naparam = naparam;
        check_recipe(recipe);
    }
}

TEST_P(PotentialModels, ParametersHaveDefaults) {
    Recipe recipe = model_with_parameters().recipe;
    recipe.defaults = true;
    const RandomModel model(recipe);
    const Input input = with_parameters(usual_batch());
    for (const Names &absent : {Names{}, {"fparam"}, {"aparam"}, {"fparam", "aparam"}}) {
        SCOPED_TRACE("without " + testing::PrintToString(absent));
        EXPECT_TRUE(succeeded(check(model, without(input, absent))));
    }
}

TEST_P(PotentialModels, Linear) {
    check_activation("linear");
}

TEST_P(PotentialModels, Relu) {
    check_activation("relu");
}

TEST_P(PotentialModels, Relu6) {
    check_activation("relu6");
}

TEST_P(PotentialModels, Softplus) {
    check_activation("softplus");
}

TEST_P(PotentialModels, Sigmoid) {
    check_activation("sigmoid");
}

TEST_P(PotentialModels, Gelu) {
    check_activation("gelu");
}

TEST_P(PotentialModels, Silu) {
    check_activation("silu");
}

TEST_P(PotentialModels, Silut) {
    check_activation("silut");
}

TEST_P(PotentialModels, TimestepsWithAndWithoutSkips) {
    for (bool skips : {true, false}) {
        SCOPED_TRACE(skips ? "with skips" : "without skips");
        Recipe recipe;
        recipe.fitting = {24, 24, 24};
        recipe.timesteps = true;
        recipe.skips = skips;
        check_recipe(recipe);
    }
}

TEST_P(PotentialModels, EqualAndDoublingSkips) {
    check_shape({2, 4, 4, 8}, 4, {10, 20, 20, 40}); // this embedding grows with s for ever
}

TEST_P(PotentialModels, ASkipInTheFirstFittingLayer) {
    for (auto [nparam, width] : {std::pair{0, 24}, {0, 48}, {1, 26}, {1, 52}}) {
        SCOPED_TRACE(testing::Message() << "width " << width);
        Recipe recipe{Recipe().search, {4, 8}, {width, 12}, 3, nparam, nparam};
        recipe.first_fitting_skip = recipe.timesteps = true;
        check_recipe(recipe);
    }
}

TEST_P(PotentialModels, NoHiddenLayer) {
    check_shape({8}, 4, {});
}

TEST_P(PotentialModels, OneHiddenLayerAndMany) {
    check_shape({8}, 4, {16});
    check_shape({8}, 4, {16, 9, 9, 18, 5, 16, 16});
}

TEST_P(PotentialModels, OddWidths) {
    check_shape({1}, 1, {1});
    check_shape({3, 7}, 1, {33, 5});
    check_shape({5, 13}, 3, {17, 31});
    check_shape({5}, 5, {7, 7});
}

TEST_P(PotentialModels, ALongAxis) {
    check_shape({6, 23}, 20, {20});
    check_shape({6, 37}, 33, {12});
}

TEST_P(PotentialModels, WideFittingLayers) {
    check_shape({4, 8}, 4, {130, 130});
    check_shape({4, 8}, 4, {270, 65, 257});
}

TEST_P(PotentialModels, WideEmbeddings) {
    check_shape({4, 131}, 5, {16});
    // A skip in the first fitting layer keeps every channel.
    Recipe recipe{{4.5, 1, {48}}, {3, 260}, {260}, 1};
    recipe.first_fitting_skip = true;
    check_recipe(recipe);
}

TEST_P(PotentialModels, TheStandardShapeLarge) {
    check_recipe({{4.5, 1, {48}}, {25, 50, 100}, {240, 240, 240}, 16});
}

TEST_P(PotentialModels, PairRules) {
    for (int32_t selection : {ENVMAT_SELECT_BY_TYPE, ENVMAT_SELECT_POOLED}) {
        Recipe recipe{{4.5, 1, {12, 14, 12}, selection}, {4, 8}};
        recipe.pair_rule = {0, 1, 2, 1, 0, 0, 2, 2, 1};
        EXPECT_GT(check_recipe(recipe).report.cut_rows, 0);
    }
}

TEST_P(PotentialModels, SectionsWithoutANetwork) {
    Recipe recipe{{4.5, 1, {24, 24, 24}}, {4, 8}};
    recipe.without_embedding = {0, 4, 5, 6, 7, 8}; // all of the last type's
    check_recipe(recipe);
}

TEST_P(PotentialModels, TypesWithoutANetwork) {
    Recipe recipe{{4.5, 1, {24, 24, 24}}, {4, 8}};
    recipe.without_fitting = {0, 2};
    check_recipe(recipe);

    recipe.without_fitting = {0, 1, 2};
    Result r = check(RandomModel(recipe), usual_batch(1, 3));
    EXPECT_EQ(largest_of(r["force"]), 0);
}
