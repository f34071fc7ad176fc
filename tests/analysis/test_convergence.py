from dataclasses import replace

from fabriclab.model.result import Loss
from tests.builders import Story, clos

RACK = "10.1.2.0/24"
CLASSES = (RACK, "10.1.2.1/32")


def ipv4_losses(story):
    losses = (loss for loss in story.context().convergence.losses if loss.destinations == CLASSES)
    return [replace(loss, bystander=False, changes=()) for loss in losses]


def test_a_remote_failure_loses_a_share_until_each_source_hears_of_it():
    story = Story(net := clos(3))
    net.cut("spine1:leaf2")
    story.at(0)
    net.unroute("spine1", RACK)
    story.at(10)
    net.route("leaf1", RACK, "spine2")
    story.at(100)
    net.converge()
    story.at(130)
    assert ipv4_losses(story) == [
        Loss(("leaf1",), CLASSES, 0, 100, 0.5, False, ("spine1",)),
        Loss(("leaf3",), CLASSES, 0, 130, 0.5, False, ("spine1",)),
    ]
    measures = story.context(updates_sent=7, lateness_ms=0.4).convergence
    assert (measures.detection_ms, measures.convergence_ms, measures.loss_ms) == (10, 130, 130)
    assert (measures.routers, measures.updates, measures.lateness_ms) == (4, 7, 0.4)


def test_a_micro_loop():
    story = Story(net := clos())
    net.route("spine1", RACK, "leaf1")
    story.at(5)
    net.route("leaf1", RACK, "spine2")
    story.at(8)
    assert ipv4_losses(story) == [Loss(("leaf1",), CLASSES, 5, 8, 0.5, True, ("leaf1", "spine1"))]


def test_simultaneous_events_are_applied_together():
    story = Story(net := clos())
    net.route("spine1", RACK, "leaf1").route("leaf1", RACK, "spine2")
    assert story.at(5).context().convergence.losses == ()


def test_what_the_fault_cut_off_for_good_is_not_convergence_loss():
    story = Story(net := clos(3))
    net.power_off("leaf2")
    story.at(0)
    net.converge()
    assert story.at(90).context().convergence.losses == ()


def test_only_loss_beyond_what_was_lost_already_counts():
    story = Story(net := clos().unroute("spine1", RACK))
    net.unroute("spine2", RACK)
    story.at(1)
    net.converge()
    story.at(4)
    assert ipv4_losses(story) == [Loss(("leaf1",), CLASSES, 1, 4, 0.5, False, ("spine1", "spine2"))]


def test_a_node_that_comes_back_starts_without_routes():
    story = Story(net := clos().power_off("spine1").converge())
    net.conditions, net.interfaces = clos().conditions, clos().interfaces
    net.route("leaf1", RACK, "spine1", "spine2")
    story.at(20)
    net.converge()
    story.at(50)
    assert ipv4_losses(story) == [Loss(("leaf1",), CLASSES, 20, 50, 0.5, False, ("spine1",))]


def test_separate_spells_add_up_and_overlapping_ones_do_not():
    story = Story(net := clos())
    for start, end in ((0, 10), (100, 130)):
        net.drop("leaf2:spine1").drop("leaf1:spine2")
        story.at(start)
        net.condition(drops=())
        story.at(end)
    assert story.context().convergence.loss_ms == 40


def test_events_before_the_action_are_not_its_doing():
    story = Story(net := clos())
    net.unroute("spine1", RACK)
    story.at(-30)
    net.converge()
    measures = story.at(-20).context().convergence
    assert (measures.losses, measures.routes, measures.detection_ms) == ((), 0, None)


def test_what_the_kernel_does_by_itself_is_not_detection():
    story = Story(net := clos())
    net.cut("leaf2:spine1").interface("leaf2", "spine1", up=False).interface("spine1", "leaf2", up=False)
    net.unroute("spine1", RACK).route("leaf2", "10.1.1.0/24", "spine1!", "spine2")
    story.at(1)
    net.converge()
    assert story.at(60).context().convergence.detection_ms == 60


def test_lost_events_give_no_timeline():
    story = Story(net := clos())
    net.unroute("spine1", RACK)
    assert story.at(1).context(lost_events=("leaf1",)).convergence is None
