"""Notifications, from the commit that records an event to the receiver that is told of it.

    the records before and after a push  -> events         events.py, matrices.py
    events                               -> the outbox     outbox.py
    the pushed outbox, less the receipts -> messages       notifier.py, with couriers.py for its threads
    a message                            -> a receiver     receivers.py

The outbox is a file in the same status commit as the records, so an event is never recorded without its notification.
Receipts are kept in the cluster, so that sending makes no commit. A receipt that is lost only repeats a message.
"""
